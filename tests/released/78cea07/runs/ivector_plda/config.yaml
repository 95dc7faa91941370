out: runs/ivector_plda
seed: 0
batch_size: 32
dry_run: false
trust_code: false
models:
- ivector_plda
defenses: []
model:
  ivector_plda:
    components: '2'
    cepstra: '8'
    embedding_size: '6'
    lda_size: '3'
attack: {}
defense: {}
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
epochs: 30
learning_rate: 0.003
schedule: one_cycle
crop_seconds: 2.0
noise: 0.002
augment: null
validate_every: 5
speakers: 4
adversarial: null
adversarial_share: 0.5
