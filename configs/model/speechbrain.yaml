# A pretrained SpeechBrain speaker encoder, scored by cosine.
type: asr_sr_bench.models.formats.speechbrain:open_speechbrain
source: null  # a folder or a Hugging Face name, such as speechbrain/spkrec-ecapa-voxceleb
