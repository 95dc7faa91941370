# One long step from a random start (Wong et al., 2020), for adversarial training.
type: asr_sr_bench.attacks.pgd:PGD
epsilon: 0.002
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
steps: 1
step_size: 1.25  # a share of the radius
keep: last
eot_draws: 1
