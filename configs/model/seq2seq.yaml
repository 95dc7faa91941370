# Moonshine, Speech2Text, or any other recogniser of transformers that decodes by generate. It gives text only.
type: asr_sr_bench.models.seq2seq:Seq2Seq
source: null  # a name on Hugging Face, such as UsefulSensors/moonshine-tiny, or a folder
language: null  # by default the run's, or else English. Only a model that takes a language is told it
prompt: null  # the whole text to feed beside the audio, for a model whose processor writes none, as Granite Speech's
window_seconds: 30.0  # longer audio is cut at pauses, and each piece is heard alone
