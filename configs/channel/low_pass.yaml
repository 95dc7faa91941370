# A low-pass filter. Severities: 4000, 2833, 1666, 500 Hz.
type: asr_sr_bench.channels.filters:LowPass
cutoff_hz: 2833.0
