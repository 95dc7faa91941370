# PGD on the margin loss.
type: asr_sr_bench.attacks.pgd:PGD
epsilon: 0.002  # L-infinity radius; full scale is 1
steps: 30
loss: margin
kappa: 0.0
