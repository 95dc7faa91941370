# SEC4SR's Table 4 at its published size: every attack, untargeted, with no defense.
task: csi_e
modes: [non_adaptive]
attacks: [fgsm, pgd, cw_inf, cw2, fakebob, siren, kenansville]
attack:
  pgd: {steps: [10, 20, 30, 40, 50, 100]}
  cw2: {kappa: [0, 5, 10, 20, 50]}
  fakebob: {iterations: [200, 1000], kappa: 0.5}
  kenansville: {form: [fft, ssa]}
