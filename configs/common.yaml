seed: 0  # every random draw derives from it; a grid takes a list too
dry_run: false  # check everything, list the work, and stop
trust_code: false  # import classes that a checkpoint or a SpeechBrain folder names
model: {}  # parameters by name, as in model.whisper.source=openai/whisper-small
attack: {}  # as in attack.pgd.steps=50
defense: {}  # as in defense.mine.type=my_package.filters:Gate
channel: {}  # as in channel.noise.snr_db=10
language: null  # the code of the spoken language; by default the corpus's, the model's, or en
data:
  root: null  # a corpus folder or a manifest file
  columns: {}  # a manifest's own names, as in data.columns.text=reference
  speaker_level: null  # which folder below data.root, from 1, is the speaker's; by default the first that can be
  trials: null  # for task=trials: a list in VoxCeleb's or Kaldi's form; by default drawn from the corpus
  dev_trials: null  # a list of other speakers' trials, which sets the threshold
  download: []  # LibriSpeech subsets to fetch into data.root first, as in [dev-clean]
  draw: null  # spk10 or spk251: draw SEC4SR's sets from the LibriSpeech in data.root
  skip_bad: false  # go on without unusable files, and list them in skipped.csv
  seed: 0  # for splits, roles and the choice of test utterances
  test_share: 0.1
  validation_share: 0.1
  workers: 0  # processes that read audio
trainer:  # any argument of Lightning's Trainer
  accelerator: auto
  devices: 1
wandb:
  mode: auto  # online if logged in, otherwise offline; or online, offline, disabled
  project: asr-sr-bench
  entity: null
  group: null  # by default a digest of the corpus's path; with media, its name
  name: null  # by default a digest of `out`; with media, its name
  tags: []
  media: false  # also log audio, transcripts, speakers' names and paths; by default only figures leave the machine
