# x-vectors from Kaldi's MFCCs, scored by PLDA.
type: asr_sr_bench.models.xvector:XVectorPlda
layout: kaldi  # kaldi, or speakerguard with its wider second and third layers
width: 80  # of the first four layers; published: 512
pooled_width: 240  # of the fifth; published: 1500
embedding_size: 128  # published: 512
scoring: plda  # plda or cosine
lda_size: 128  # at most embedding_size; published: 200
smoothing: 20.0  # blend the back end's covariances with a sphere, worth this many speakers; published: 0
enrollment: speakerguard  # speakerguard averages after the back end; kaldi averages before it and counts utterances
cepstra: 30
vad: true  # keep only the frames with speech
dither: 0.0  # noise in 16-bit steps (Kaldi uses 1); it makes the model randomized
