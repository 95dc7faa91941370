# A smoothed model for any loudness, whose decisions can be proved about 30 dB below the speech, on clips of up to 4.5 s.
out: runs/certified
models: [harmonic]
model:
  harmonic: {window: sine, knee: 3.0, members: 4, level: 0.05}
defenses: [smooth]
defense:
  smooth: {sigma: 0.19, stage: level, votes: 1000}
noise_floor: 0.19
splice: 4
trades: 0.4
adversarial_share: 1.0
weight_average: 0.995
learning_rate: 0.01
epochs: 180
noise: 0
data:
  validation_share: 0  # the last weights are kept, so there is nothing to choose
