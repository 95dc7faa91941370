# More bass. Severities: 20, 30, 40, 50 dB.
type: asr_sr_bench.channels.filters:Bass
gain_db: 30.0
