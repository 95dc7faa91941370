# Whisper of any size, decoded as its checkpoint says.
type: asr_sr_bench.models.whisper:Whisper
source: openai/whisper-tiny  # a name on Hugging Face, or a folder
language: null  # the code of the spoken language; null is the checkpoint's own, or else en. It is never guessed
timestamps: false  # OpenAI's default is true, with no_speech_threshold=0.6
first_token_ban: true  # the checkpoint's ban on ending at once
no_speech_threshold: null  # drop a window whose odds of no speech are above this, unless its transcript is confident
