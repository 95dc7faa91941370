# Whisper of any size, decoded as its checkpoint says.
type: asr_sr_bench.models.whisper:Whisper
source: openai/whisper-tiny  # a name on Hugging Face, or a folder
language: null  # the code of the spoken language; null is the checkpoint's own, or else en. It is never guessed
