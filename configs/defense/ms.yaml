# Median smoothing: a centred moving median.
type: asr_sr_bench.defenses.smoothing:MedianSmoothing
width: 7  # samples; odd
