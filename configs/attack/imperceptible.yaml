# The psychoacoustic attack: a success is found, and its noise is then moved under the masking threshold.
type: asr_sr_bench.attacks.imperceptible:Imperceptible
epsilon: 0.06103515625  # the first L-infinity radius: 2,000 16-bit steps
steps: 1000
masking_steps: 4000
rate: 100.0  # Adam's, in 16-bit steps
masking_rate: 1.0
weight: 0.05  # of the masking loss, at first
kappa: 0.0  # for a speaker model, the margin that is kept
shrink: 0.0  # above 0 (try 0.2), a second stage for few steps: each success loses about this share of its masking loss
