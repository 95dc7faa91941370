out: runs/tuned_whisper
dry_run: false
trust_code: false
models:
- whisper
defenses: []
model:
  whisper:
    source: whisper
attack: {}
defense: {}
channel: {}
language: null
data:
  root: brief.csv
  columns: {}
  speaker_level: null
  trials: null
  dev_trials: null
  download: []
  draw: null
  skip_bad: false
  seed: 0
  test_share: 0.0
  validation_share: 0.0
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
epochs: 1
batch_size: 4
learning_rate: 1.0e-05
schedule: one_cycle
crop_seconds: null
splice: null
noise: 0.0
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
