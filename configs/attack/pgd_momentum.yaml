# PGD with momentum, which never stops at a success: for transfer, and through rooms.
type: asr_sr_bench.attacks.pgd:PGD
epsilon: 0.002
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
steps: 100
step_size: 0.1  # a share of the radius
momentum: 1.0
random_start: false
keep: last
eot_draws: 4  # rooms a step
