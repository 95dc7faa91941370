# Average smoothing: a centred moving mean.
type: asr_sr_bench.defenses.smoothing:AverageSmoothing
width: 17  # samples; odd
