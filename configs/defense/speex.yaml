# The wideband Speex speech codec.
type: asr_sr_bench.defenses.codecs:Speex
bitrate: 11.0  # kbit/s, from 4 to 44; the highest mode that fits is used
