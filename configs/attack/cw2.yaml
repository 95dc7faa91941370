# Carlini and Wagner's search for the least L2 perturbation.
type: asr_sr_bench.attacks.cw2:CW2
kappa: 0.0  # the margin by which the goal has to be met
rounds: 9  # values of c tried
steps: 10000  # at most, in a round
c: 0.001  # the margin's first weight
rate: 0.01  # Adam's; short rounds need far less
final_rate: null  # if set, the rate falls to it in each round
check_every: 1000  # a round ends when this many steps gain under 0.01%
quantize: true  # false counts a success before rounding to 16 bits, as published
