# PGD towards each other speaker in turn, keeping the best: a check on a model that stands.
type: asr_sr_bench.attacks.rivals:Rivals
epsilon: 0.002  # L-infinity radius; full scale is 1
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
steps: 20  # for each rival
