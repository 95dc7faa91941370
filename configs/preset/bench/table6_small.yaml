# Table 6 for two cores. In the `out` of table4_small it reuses that audio.
preset: [table6, small]
attacks: [fgsm, pgd, cw2, fakebob]
attack:
  pgd: {steps: 10}
  cw2: {kappa: [0, 10, 50]}
