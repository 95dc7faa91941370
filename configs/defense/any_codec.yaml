# One of the seven codecs or none, drawn per utterance; for training on coded audio.
type: asr_sr_bench.defenses.codecs:AnyCodec
