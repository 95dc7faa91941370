# A level that swings 20 times a second. Severities: 0.5, 0.66, 0.83, 1.
type: asr_sr_bench.channels.level:Tremolo
depth: 0.66
