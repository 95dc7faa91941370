# Added noise at a random speed and tone, for training on a few recordings.
type: asr_sr_bench.channels.noise:VariedNoise
snr_db: 10.0
source: null  # a folder of recordings, or MUSAN; without one, coloured noise
