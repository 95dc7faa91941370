# One linear filter for each kind of spoof, fitted on other spoofs than it is judged on.
type: asr_sr_bench.attacks.malafide:Malafide
taps: 1025
epochs: 10
batch_size: 8
rate: 0.001
weight_decay: 0.0001
fit_spoofs: 200  # the most for one filter
