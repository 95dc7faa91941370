out: runs/bench  # the same command resumes in it, and a larger grid adds to it
models: []  # names, checkpoints or Kaldi folders; with none and no data.root, a demonstration runs
task: null  # csi_ne, csi_e, sv, osi, trials, asr, hallucination, or module:Class; by default the model's own
measures: []  # your own, each as module:name, beside the task's
attacks: [fgsm, pgd]
defenses: [none]  # a+b runs in sequence; a/b runs each alone and averages the scores
modes: [non_adaptive, adaptive]  # craft on the bare system, or on the defended one behind the channel
crafted_on: []  # other models to craft on, with no query to the target; a+b is an ensemble
channels: [none]  # what the world does to the audio; a+b runs in sequence
channel_draws: null  # crossings of a random channel by each clip: by default 20 if there is an attack, else 1
group_by: []  # speaker, duration, gender or any column of the manifest; for groups.csv
masking: false  # measure how far any attack's noise rises above the masking threshold
certify: false  # prove each decision of a system that has the defense smooth
certificate:
  draws: null  # for each clip: by default as many as its length and the budget call for, from 1,000 to 100,000
  alpha: 0.001  # the chance that one clip's certificate is wrong
  epsilon: 0.002  # the budget to certify where the attack has none
targeted: false
target: random  # random, simplest or hardest; for a recogniser, the text
wer_threshold: 0.5  # an untargeted attack on a recogniser must add errors and reach this WER
limit: null  # test utterances, spread evenly over speakers; behind a threshold, half are imposters'
max_seconds: null  # test only utterances no longer than this
cut_seconds: null  # for a speaker model, test only this much of each utterance, from its start
test_on: unseen  # all that none of the models trained on; or test_split, the seeded test share alone
batch_size: 8
max_queries: null  # a cap per utterance on any attack or generator
judge_draws: 10  # evaluations of a randomized system
save_audio: true
save_report: true  # report.html with its figures and tables
enrollment:  # for csi_e, sv, osi and trials
  speakers: null  # how many to enroll: by default half of those the model never heard, at most 10
  names: []  # or which; sv then verifies only these
  utterances: 5  # for each speaker
  sessions: across  # enroll from other recordings than are tested, where the corpus allows; or within
  calibration_share: 0.3  # of the remaining utterances: they set the threshold and are not tested
  threshold: null  # a fixed threshold in place of the one at the equal error rate
  far: null  # or set it at this share of false accepts
  threshold_known: false  # tell score-based attacks the threshold, which they otherwise spend queries to estimate
  through_defense: true  # the enrollment audio passes the defense too, as in a deployed system
  sources: all  # whose utterances to attack: all, enrolled or imposters
audit:  # see preset=audit
  minutes: null  # of work; setting it makes the run an audit, and raising it deepens one
gate:  # a failed gate exits with status 3
  baseline: null  # an earlier run's folder, which this one must not be worse than
  succeeds: null  # which of the baseline's models this run's takes the place of, if it has several
  tolerance: 0.0  # the worsening of a rate that is let through, as in 0.02 for two points
  require: []  # limits on columns of results.csv, as in ['adversarial_wer<=0.3']
texts: null  # a file of sentences, one a line, to generate tests for recognisers from
tts: piper  # the voice that speaks them
voice: {}  # as in voice.piper.source=...
mutator: null  # ASDF's transformation of failed texts; setting it makes the run an ASDF one
compare: []  # run folders to set side by side in one report in `out`, with nothing run
save_workspace: false  # save a ready W&B workspace for wandb.entity and wandb.project, with nothing run
