# A speaker classifier for any loudness that stands under attacks about 30 dB below the speech. It trains in minutes.
out: runs/robust
models: [harmonic]
model:
  harmonic: {window: sine, members: 3, level: 0.05}
noise_floor: 0.04
splice: 4
adversarial: pgd
adversarial_share: 1.0
attack:
  pgd: {steps: 2, step_size: 0.75, keep: last}
overfitting_guard: true
trades: 5.0
weight_average: 0.995
epochs: 120
validate_every: 30
learning_rate: 0.01
noise: 0
