# SEC4SR's Table 6 at its published size: all 22 transformations under the 14 non-adaptive attacks.
task: csi_e
enrollment: {through_defense: false}  # the paper enrolls on undefended audio
modes: [non_adaptive]
attacks: [fgsm, pgd, cw_inf, cw2, fakebob]
defenses: [none, qt, at, as, ms, ds, lpf, bpf, opus, speex, amr, aac_v, aac_c, mp3_v, mp3_c,
           fc_o_k, fc_d_k, fc_c_k, fc_f_k, fc_o_wk, fc_d_wk, fc_c_wk, fc_f_wk]
attack:
  pgd: {steps: [10, 20, 30, 40, 50, 100]}
  cw2: {kappa: [0, 5, 10, 20, 50]}
  fakebob: {iterations: 200, kappa: 0.5}
