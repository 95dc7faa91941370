# SEC4SR's Table 9 at its published size: each transformation's sweep under FGSM. The report names the best by R1.
task: csi_e
enrollment: {through_defense: false}  # the paper enrolls on undefended audio
modes: [non_adaptive]
attacks: [fgsm]
defenses: [none, qt, at, as, ms, ds, lpf, bpf, opus, speex, amr, aac_v, aac_c, mp3_v, mp3_c,
           fc_o_k, fc_d_k, fc_c_k, fc_f_k, fc_o_wk, fc_d_wk, fc_c_wk, fc_f_wk]
defense:
  qt: {step: [128, 256, 512, 1024]}
  at: {snr_db: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20]}
  as: {width: [3, 5, 7, 9, 11, 13, 15, 17, 19, 21]}
  ms: {width: [3, 5, 7, 9, 11, 13, 15, 17, 19, 21]}
  ds: {ratio: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5,
               0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95]}
  # The paper's last value, 8000 Hz, is the Nyquist frequency, where a low-pass filter has no stop band.
  lpf: {stop_high: [4500, 5000, 5500, 6000, 6500, 7000, 7500]}
  bpf: {stop_low: [50, 100, 150, 200], stop_high: [5000, 5500, 6000, 6500, 7000, 7500, 8000]}
  opus: {bitrate: [6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]}
  speex: {bitrate: [4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44]}
  amr: {bitrate: [6.6, 8.85, 12.65, 14.25, 15.85, 18.25, 19.85, 23.05, 23.85]}
  aac_v: {quality: [1, 2, 3, 4, 5]}
  aac_c: {bitrate: [15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 65, 70, 75, 80, 85]}
  mp3_v: {quality: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
  mp3_c: {bitrate: [8, 16, 24, 32, 40, 48, 64, 80, 96, 112, 128, 160]}
  fc_o_k: {ratio: "${defense.ds.ratio}"}
  fc_d_k: {ratio: "${defense.ds.ratio}"}
  fc_c_k: {ratio: "${defense.ds.ratio}"}
  fc_f_k: {ratio: "${defense.ds.ratio}"}
  fc_o_wk: {ratio: "${defense.ds.ratio}"}
  fc_d_wk: {ratio: "${defense.ds.ratio}"}
  fc_c_wk: {ratio: "${defense.ds.ratio}"}
  fc_f_wk: {ratio: "${defense.ds.ratio}"}
