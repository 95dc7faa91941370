# AAC at a constant bit rate, by FFmpeg's encoder.
type: asr_sr_bench.defenses.codecs:AacConstant
bitrate: 15.0  # kbit/s, from 8 to 96; on 16 kHz speech the encoder levels off near 75
