# A lower sample rate. Severities: 0.75, 0.5, 0.25, 0.125.
type: asr_sr_bench.channels.filters:Resample
ratio: 0.5
