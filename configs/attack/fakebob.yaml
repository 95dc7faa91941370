# FAKEBOB: signed steps on gradients estimated from scores.
type: asr_sr_bench.attacks.fakebob:FakeBob
epsilon: 0.002  # L-infinity radius; full scale is 1
iterations: 1000  # at most; each costs nes_samples + 1 queries
kappa: 0.0  # the margin at which it stops, in the system's own scores; the paper's 0.5 is for logits and PLDA
rate: 0.001  # the first step; it halves on a plateau
least_rate: 0.000001
check_every: 100  # it gives up when this many iterations gain under 0.01%
nes_samples: 50
nes_sigma: 0.001
quantize: true  # false counts a success before rounding to 16 bits, as published
