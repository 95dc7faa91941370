# MP3 at a variable bit rate.
type: asr_sr_bench.defenses.codecs:Mp3Variable
quality: 4  # from 0, the best, to 9
