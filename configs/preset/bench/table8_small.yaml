# Table 8 for two cores.
preset: [table8, small]
limit: 40
attacks: [fgsm, pgd]
