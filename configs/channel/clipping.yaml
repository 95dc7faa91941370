# The loudest samples are clamped. Severities: 0.01, 0.05, 0.2, 0.5.
type: asr_sr_bench.channels.level:Clipping
share: 0.05
