# More treble. Severities: 10, 23, 36, 50 dB.
type: asr_sr_bench.channels.filters:Treble
gain_db: 23.0
