# Other people talking. Severities: 20, 10, 5, 0 dB.
type: asr_sr_bench.channels.noise:Babble
snr_db: 10.0
talkers: 6  # 1 is crosstalk
source: null  # speech with a folder a speaker; without it, synthetic voices
