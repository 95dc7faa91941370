# Randomized smoothing: decide by votes over Gaussian noise, or abstain. certify=true then proves a radius.
type: asr_sr_bench.defenses.votes:Smooth
sigma: 0.01  # the noise's deviation; full scale is 1
votes: 100  # draws for one decision
alpha: 0.001  # abstain unless the leader is ahead at this level
stage: waveform  # or a model's stage that lengthens no perturbation, as harmonic's band
