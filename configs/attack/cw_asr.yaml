# Carlini and Wagner's targeted attack on recognisers.
type: asr_sr_bench.attacks.cw_asr:CWASR
epsilon: 0.1  # the first L-infinity radius; full scale is 1
steps: 2000  # at most
c: 4.0  # the perturbation's L2 norm is divided by it
rate: 0.01  # AdamW's, on the gradient's sign
shrink: 0.7  # what a success does to the radius
reductions: 8  # it stops at the success after the last
first_token_weight: 2.0
decode_below: 1.0  # decode after a step whose loss was under this
decode_every: 20  # and regardless once in this many steps
quantize: true  # false counts a success before rounding to 16 bits, as published
