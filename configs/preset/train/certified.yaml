# A smoothed model whose decisions can be proved at epsilon = 0.002, on clips of up to 4.5 s and with 10,000 draws.
out: runs/certified
models: [harmonic]
defenses: [smooth]
defense:
  smooth: {sigma: 0.17, stage: band, votes: 400}
noise_floor: 0.17
trades: 2.0
adversarial_share: 1.0
weight_average: 0.995
learning_rate: 0.01
epochs: 180
validate_every: 180
noise: 0
