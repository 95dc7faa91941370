# AAC at a variable bit rate, by FFmpeg's encoder.
type: asr_sr_bench.defenses.codecs:AacVariable
quality: 1  # from 1, the lowest rate, to 5
