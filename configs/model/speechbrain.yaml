# A pretrained SpeechBrain speaker encoder, scored by cosine.
type: asr_sr_bench.models.speechbrain_folder:open_speechbrain
source: null  # a folder or a Hugging Face name, such as speechbrain/spkrec-ecapa-voxceleb
trust_code: false  # let its hyperparams.yaml run any code, in place of known classes only
