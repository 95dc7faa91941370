# Played faster or slower. Severities: 1.25, 1.5, 1.75, 2, or 0.875, 0.75, 0.625, 0.5.
type: asr_sr_bench.channels.effects:Speed
factor: 1.25
