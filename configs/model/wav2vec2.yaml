# wav2vec2, or any other CTC recogniser of transformers.
type: asr_sr_bench.models.ctc:CTC
source: facebook/wav2vec2-base-960h  # a name on Hugging Face, or a folder
language: null  # by default the run's. MMS loads that language's adapter, which may also be named: srp-script_latin
