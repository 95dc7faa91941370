# A chorus. Severities: 30, 50, 70, 90 ms.
type: asr_sr_bench.channels.effects:Chorus
delay_ms: 50.0
