# Table 7 for two cores.
preset: [table7, small]
attacks: [fgsm, pgd]
attack:
  pgd: {steps: 10}
