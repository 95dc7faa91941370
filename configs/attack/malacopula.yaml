# One non-linear filter for each claimed speaker and kind of spoof, fitted on other spoofs than it is judged on.
type: asr_sr_bench.attacks.malacopula:Malacopula
powers: 3
taps: 257
epochs: 60
batch_size: 12
rate: 0.01
fit_spoofs: 24  # the most for one filter
