# SpeechBrain's ECAPA-TDNN, trained on your corpus.
type: asr_sr_bench.models.ecapa:Ecapa
width: 32  # channels, a multiple of 8; published: 1024
bottleneck: 16  # of the attention and squeeze-excitation layers; published: 128
embedding_size: 128  # published: 192
bands: 80  # mel filters
scoring: cosine  # cosine or plda
lda_size: 128  # PLDA only; at most embedding_size
smoothing: 20.0  # PLDA only: blend its covariances with a sphere, worth this many speakers
enrollment: speakerguard  # PLDA only: speakerguard or kaldi
