# SEC4SR's Table 7 at its published size: 15 transformations under adaptive attacks, with the paper's identity BPDA.
task: csi_e
enrollment: {through_defense: false}  # the paper enrolls on undefended audio
modes: [non_adaptive, adaptive]
attacks: [fgsm, pgd, cw_inf, cw2, fakebob]
defenses: [none, qt, at, as, ms, ds, lpf, bpf, opus, speex, amr, aac_v, aac_c, mp3_v, mp3_c, fc_o_k]
attack:
  fgsm: {surrogate: identity, eot_draws: 50}
  pgd: {surrogate: identity, eot_draws: 50, steps: [10, 100]}
  cw_inf: {surrogate: identity, eot_draws: 50}
  cw2: {surrogate: identity, eot_draws: 1, kappa: [0, 2, 50]}
  fakebob: {iterations: 200, kappa: 0.5}
