# A smoothed model whose decisions can be proved at epsilon = 0.002, on clips of up to 4.5 s.
out: runs/certified
models: [harmonic]
model:
  harmonic: {window: sine, knee: 3.0, members: 4}
defenses: [smooth]
defense:
  smooth: {sigma: 0.17, stage: band, votes: 1000}
noise_floor: 0.17
splice: 4
trades: 0.4
adversarial_share: 1.0
weight_average: 0.995
learning_rate: 0.01
epochs: 180
noise: 0
data:
  validation_share: 0  # the last weights are kept, so there is nothing to choose
