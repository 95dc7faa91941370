# Whisper of any size, decoded greedily.
type: asr_sr_bench.models.whisper:Whisper
source: openai/whisper-tiny  # a name on Hugging Face, or a folder
language: en  # the code of the spoken language; it is never guessed
