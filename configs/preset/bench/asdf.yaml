# ASDF differential testing of two or more recognisers on `texts`, with all five transformations.
out: runs/asdf
mutator: all
models: [whisper, wav2vec2]
