out: runs/bench  # the same command resumes in it, and a larger grid adds to it
models: []  # names, checkpoints or Kaldi folders; with none and no data.root, a demonstration runs
task: null  # csi_ne, csi_e, sv, osi or asr; by default each model's own
attacks: [fgsm, pgd]
defenses: [none]  # a+b runs in sequence; a/b runs each alone and averages the scores
modes: [non_adaptive, adaptive]  # craft on the bare system, or on the defended one
targeted: false
target: random  # random, simplest or hardest; for a recogniser, the text
wer_threshold: 0.5  # an untargeted attack on a recogniser must add errors and reach this WER
limit: null  # test utterances, spread evenly over speakers
max_seconds: null  # test only utterances no longer than this
test_on: unseen  # all that none of the models trained on; or test_split, the seeded test share alone
batch_size: 8
max_queries: null  # a cap per utterance on any attack or generator
judge_draws: 10  # evaluations of a randomized system
save_audio: true
save_report: true  # report.html with its figures and tables
enrollment:  # for csi_e, sv and osi
  speakers: null  # how many to enroll: by default half of those the model never heard, at most 10
  names: []  # or which; sv takes one
  utterances: 5  # for each speaker
  sessions: across  # enroll from other recordings than are tested, where the corpus allows; or within
  calibration_share: 0.3  # of the remaining utterances: they set the threshold and are not tested
  threshold: null  # a fixed threshold in place of the one at the equal error rate
  threshold_known: false  # tell score-based attacks the threshold, which they otherwise spend queries to estimate
  through_defense: false  # pass the enrollment audio through the defense too
  sources: all  # whose utterances to attack: all, enrolled or imposters
texts: null  # a file of sentences, one a line, to generate tests for recognisers from
tts: piper  # the voice that speaks them
voice: {}  # as in voice.piper.source=...
mutator: null  # ASDF's transformation of failed texts; setting it makes the run an ASDF one
compare: []  # run folders to set side by side in one report in `out`, with nothing run
save_workspace: false  # save a ready W&B workspace for wandb.entity and wandb.project, with nothing run
