# Amplified into clipping. Severities: 10, 20, 30, 40.
type: asr_sr_bench.channels.level:Gain
factor: 10.0
