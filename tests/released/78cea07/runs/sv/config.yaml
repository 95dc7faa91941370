out: runs/sv
seed: 0
batch_size: 8
dry_run: false
trust_code: false
models:
- runs/audionet/model.ckpt
defenses:
- none
model: {}
attack: {}
defense: {}
data:
  root: strangers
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
task: sv
attacks:
- fgsm
modes:
- non_adaptive
- adaptive
targeted: false
target: random
wer_threshold: 0.5
limit: 4
max_seconds: null
test_on: unseen
max_queries: null
judge_draws: 10
save_audio: true
save_report: false
enrollment:
  speakers: null
  names: []
  utterances: 2
  sessions: across
  calibration_share: 0.6
  threshold: null
  through_defense: false
  sources: all
texts: null
tts: piper
voice: {}
generation:
  skip: 0
  max_overlap: 0.5
  min_pesq: 3.5
  sketch: false
  second_opinion: openai/whisper-small
  guide: null
  naturalness: auto
  embedding_model: sentence-transformers/all-MiniLM-L6-v2
  padding: silence
  listening_sentences: 0
  ratings: []
mutator: null
asdf:
  iterations: 2
  time_budget: null
  batch_size: null
  estimator: null
  retries: 0
  target: null
  recompute: false
  needs_content: true
  language_model: google-bert/bert-base-uncased
  examples: null
compare: []
save_workspace: false
