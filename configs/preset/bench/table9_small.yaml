# Table 9 for two cores.
preset: [table9, small]
