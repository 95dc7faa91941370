# SirenAttack: a particle swarm that sees scores.
type: asr_sr_bench.attacks.siren:Siren
epsilon: 0.002  # L-infinity radius; full scale is 1
particles: 25  # queries an iteration
epochs: 300  # at most
iterations: 30  # at most, in an epoch
kappa: 0.0  # the margin at which it stops
quantize: true  # false counts a success before rounding to 16 bits, as published
