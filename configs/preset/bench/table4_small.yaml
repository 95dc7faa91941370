# Table 4 for two cores.
preset: [table4, small]
attack:
  pgd: {steps: [10, 20, 50, 100]}
  cw2: {kappa: [0, 10, 50]}
