# PGD with momentum and automatic step sizes.
type: asr_sr_bench.attacks.apgd:APGD
epsilon: 0.002  # L-infinity radius; full scale is 1
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
steps: 100
step_size: 2.0  # the first, as a share of the radius
random_start: true
early_stop: false  # true stops at the first success; such audio transfers badly
loss: default  # default, log_odds, cross_entropy or margin
