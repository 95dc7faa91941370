# A room at a random size, distance and tone, for training on a few responses.
type: asr_sr_bench.channels.room:VariedRoom
rt60: any  # short is under 0.5 s, medium to 0.8 s, long to 1.5 s
source: null  # a folder of impulse responses, or OpenSLR 28; without one, simulated rooms
gain_db: 6.0  # at most, either way
delay_ms: 10.0  # at most
min_snr_db: 20.0  # null for no noise
max_snr_db: 40.0
noise_source: null  # a folder of recordings; without one, white noise
