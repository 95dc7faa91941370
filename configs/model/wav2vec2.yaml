# wav2vec2, or any other CTC recogniser of transformers.
type: asr_sr_bench.models.ctc:CTC
source: facebook/wav2vec2-base-960h  # a name on Hugging Face, or a folder
language: null  # for MMS and other models with an adapter for each language, the one to load, such as deu
