seed: 0  # every random draw derives from it
dry_run: false  # check everything, list the work, and stop
trust_code: false  # import classes that a checkpoint or a SpeechBrain folder names
model: {}  # parameters by name, as in model.whisper.source=openai/whisper-small
attack: {}  # as in attack.pgd.steps=50
defense: {}  # as in defense.mine.type=my_package.filters:Gate
data:
  root: null  # a corpus folder or a manifest file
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
  group: null  # by default the corpus's name
  name: null  # by default the name of `out`
  tags: []
