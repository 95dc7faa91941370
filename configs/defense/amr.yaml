# The AMR-WB speech codec.
type: asr_sr_bench.defenses.codecs:Amr
bitrate: 6.6  # kbit/s: 6.6, 8.85, 12.65, 14.25, 15.85, 18.25, 19.85, 23.05 or 23.85
