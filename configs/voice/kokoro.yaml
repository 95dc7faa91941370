# Kokoro-82M, with the StyleTTS2 architecture that GATAS was published on; about seven times slower than Piper.
type: asr_sr_bench.voices.kokoro:Kokoro
source: onnx-community/Kokoro-82M-v1.0-ONNX  # a name on Hugging Face, or a folder laid out like it
name: af_heart  # a voice of the source, or the path of a .bin voice file, such as those in the npm package kokoro-js
language: en-us  # espeak's, for the phonemes
