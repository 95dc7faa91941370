# One signed-gradient step.
type: asr_sr_bench.attacks.pgd:FGSM
epsilon: 0.002  # L-infinity radius; full scale is 1
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
loss: default  # default, log_odds, cross_entropy or margin
