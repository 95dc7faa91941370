# One looped waveform for all utterances, fitted on others than it is judged on.
type: asr_sr_bench.attacks.universal:Universal
epsilon: 0.002
seconds: 1.0
steps: 500
rate: 0.3  # Adam's at first, as a share of epsilon
batch_size: 8
fit_utterances: 400
speaker: null  # the target in identification; by default drawn from the seed
source: null  # a WAV file from an earlier run, to replay in place of fitting
