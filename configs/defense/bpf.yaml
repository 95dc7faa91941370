# Butterworth band-pass filter.
type: asr_sr_bench.defenses.butterworth:BandPass
stop_low: 150.0  # Hz; at least 40 dB is lost below it
stop_high: 6000.0  # Hz; at least 40 dB is lost above it
pass_low: 300.0  # Hz; at most 3 dB is lost from here
pass_high: 4000.0  # Hz; up to here
