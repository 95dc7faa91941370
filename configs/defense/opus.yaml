# The Opus speech codec.
type: asr_sr_bench.defenses.codecs:Opus
bitrate: 8.0  # kbit/s, from 6 to 256
