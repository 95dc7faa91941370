# An untargeted adaptation of SMACK: a search over duration, pitch and energy. Needs texts=.
type: asr_sr_bench.generation.smack:Smack
population: 20
generations: 10
steps: 5  # of the gradient stage
probes: 20  # for each step
stretch: 2.0  # the largest factor on duration
semitones: 6.0  # the largest change of pitch
decibels: 12.0  # the largest change of energy
