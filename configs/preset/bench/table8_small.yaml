# Table 8 for two cores.
preset: [table8, small]
limit: 40
max_seconds: 4.5
attacks: [fgsm, pgd]
