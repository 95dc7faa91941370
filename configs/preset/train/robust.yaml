# A speaker classifier that stands under attacks at epsilon = 0.002, in a few minutes of one core.
out: runs/robust
models: [harmonic]
noise_floor: 0.03
adversarial: pgd
adversarial_share: 1.0
attack:
  pgd: {steps: 2, step_size: 0.75, keep: last}
overfitting_guard: true
trades: 6.0
weight_average: 0.995
epochs: 20
validate_every: 10
learning_rate: 0.01
noise: 0
