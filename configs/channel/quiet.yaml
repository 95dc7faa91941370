# A low recording level. Severities: -20, -30, -40, -50 dB.
type: asr_sr_bench.channels.level:Quiet
gain_db: -30.0
