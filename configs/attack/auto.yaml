# A fixed suite of adaptive attacks, scored by the worst case for each utterance.
type: asr_sr_bench.attacks.auto:Auto
epsilon: 0.002  # L-infinity radius; full scale is 1
snr_db: null  # if set, an L2 budget of this SNR replaces epsilon
