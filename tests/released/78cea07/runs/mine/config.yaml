out: runs/mine
seed: 0
batch_size: 8
dry_run: false
trust_code: false
models:
- mine
defenses:
- gain
model:
  mine:
    type: my_trainable:MeanOfBands
attack: {}
defense:
  gain:
    type: my_trainable:Gain
data:
  root: known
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
epochs: 10
learning_rate: 0.05
schedule: one_cycle
crop_seconds: 0.4
noise: 0.002
augment: null
validate_every: 5
speakers: null
adversarial: null
adversarial_share: 0.5
