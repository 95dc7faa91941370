# Piper, a quick neural voice whose embedding GATAS can edit.
type: asr_sr_bench.voices.piper:Piper
source: rhasspy/piper-voices  # a name on Hugging Face, a folder laid out like it, or a voice's .onnx file
name: en_US-ljspeech-medium
speaker: 0  # in a voice that has several
take: 0  # another number gives another reading
silence: 0.2  # seconds before and after the speech; without them, recognisers often miss the first sound
