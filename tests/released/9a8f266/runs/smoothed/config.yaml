out: runs/smoothed
dry_run: false
trust_code: false
models:
- harmonic
defenses:
- smooth
model:
  harmonic:
    width: '8'
attack: {}
defense:
  smooth:
    votes: '20'
channel: {}
language: null
data:
  root: known
  columns: {}
  speaker_level: null
  trials: null
  dev_trials: null
  download: []
  draw: null
  skip_bad: false
  seed: 0
  test_share: 0.1
  validation_share: 0.1
  workers: 0
trainer:
  accelerator: cpu
  devices: '1'
  enable_progress_bar: 'false'
wandb:
  mode: disabled
  project: asr-sr-bench
  entity: null
  group: null
  name: null
  tags: []
seed: 0
epochs: 10
batch_size: 8
learning_rate: 0.003
schedule: one_cycle
crop_seconds: 0.4
splice: null
noise: 0.002
noise_floor: 0.0
augment: null
validate_every: 5
speakers: null
adversarial: null
adversarial_share: 0.5
overfitting_guard: false
trades: 0.0
weight_average: 0.0
awp: 0.0
