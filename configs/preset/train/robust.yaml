# A speaker classifier that stands under attacks at epsilon = 0.002, in a few minutes of one core.
out: runs/robust
models: [harmonic]
model:
  harmonic: {members: 3}
noise_floor: 0.02
adversarial: pgd
adversarial_share: 1.0
attack:
  pgd: {steps: 2, step_size: 0.75, keep: last}
overfitting_guard: true
trades: 2.0
weight_average: 0.995
epochs: 40
validate_every: 10
learning_rate: 0.01
noise: 0
