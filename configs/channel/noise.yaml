# Added noise. Severities: 30, 20, 10, 0 dB.
type: asr_sr_bench.channels.noise:Noise
snr_db: 10.0
source: null  # a folder of recordings, or MUSAN; without one, white noise
