# MP3 at a constant bit rate.
type: asr_sr_bench.defenses.codecs:Mp3Constant
bitrate: 24.0  # kbit/s: 8 to 64 by 8, or 80 to 160 by 16
