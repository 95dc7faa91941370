# Whisper of any size, decoded as OpenAI's program does at a temperature of 0.
# For the text of transformers' generate, set timestamps=false no_speech_threshold=null padding=audio.
type: asr_sr_bench.models.whisper:Whisper
source: openai/whisper-tiny  # a name on Hugging Face, or a folder
language: null  # by default the run's, or else the checkpoint's own, or else English. It is never guessed
timestamps: true  # decode with time tokens, which the transcript leaves out
first_token_ban: true  # the checkpoint's ban on ending at once; it forces a word only without timestamps
no_speech_threshold: 0.6  # drop a window whose odds of no speech are above this, unless its transcript is confident
padding: features  # what is filled up with zeros to 30 s: features, or audio
