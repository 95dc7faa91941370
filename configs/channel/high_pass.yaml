# A high-pass filter. Severities: 500, 1333, 2166, 3000 Hz.
type: asr_sr_bench.channels.filters:HighPass
cutoff_hz: 1333.0
