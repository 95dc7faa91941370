# Projected gradient descent from a random start.
type: asr_sr_bench.attacks.pgd:PGD
epsilon: 0.002  # L-infinity radius; full scale is 1
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
steps: 10
step_size: null  # a share of the radius: 0.2 for L-infinity, 0.1 for L2
random_start: true
starts: 1
keep: best  # best or last iterate
loss: default  # default, log_odds, cross_entropy or margin
