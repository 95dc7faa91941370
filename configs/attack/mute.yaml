# One sound before the speech that makes a recogniser write no word.
type: asr_sr_bench.attacks.mute:Mute
epsilon: 0.02
seconds: 0.64
steps: 250
rate: 0.3  # Adam's at first, as a share of epsilon
batch_size: 4
fit_utterances: 80
source: null  # a WAV file from an earlier run, to replay in place of fitting
