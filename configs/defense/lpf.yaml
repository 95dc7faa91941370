# Butterworth low-pass filter.
type: asr_sr_bench.defenses.butterworth:LowPass
stop_high: 4500.0  # Hz; at least 40 dB is lost above it. Below 8000
pass_high: 4000.0  # Hz; at most 3 dB is lost below it
