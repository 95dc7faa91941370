# SEC4SR's Table 8 at its published size: trained AudioNets, given as models=[...], under adaptive attacks.
task: csi_ne
modes: [adaptive]
attacks: [fgsm, pgd, cw_inf, cw2, fakebob]
attack:
  fgsm: {eot_draws: 300}
  pgd: {eot_draws: 300, steps: [10, 100]}
  cw_inf: {eot_draws: 300}
  cw2: {eot_draws: 1, kappa: 1}
  fakebob: {iterations: 200, kappa: 0.5, nes_samples: 300}
