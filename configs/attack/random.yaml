# Random signs that fill the budget: the control for transfer and universal attacks.
type: asr_sr_bench.attacks.noise:RandomSigns
epsilon: 0.002
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
