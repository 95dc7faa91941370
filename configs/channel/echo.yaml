# One reflection. Severities: 125, 250, 500, 1000 ms.
type: asr_sr_bench.channels.filters:Echo
delay_ms: 250.0
