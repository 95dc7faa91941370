# Faster or slower at the same pitch. Severities: as for speed.
type: asr_sr_bench.channels.effects:Tempo
factor: 1.25
