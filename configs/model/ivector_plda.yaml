# i-vectors from Kaldi's MFCCs, scored by PLDA; trained by EM.
type: asr_sr_bench.models.ivector:IVectorPlda
components: 32  # Gaussians in the background model (UBM); published: 2048
covariance: diagonal  # or full, as published
embedding_size: 300  # published: 400
scoring: plda  # plda or cosine
lda_size: 300  # at most embedding_size; published: 200
smoothing: 20.0  # blend the back end's covariances with a sphere, worth this many speakers; published: 0
enrollment: kaldi  # speakerguard averages after the back end; kaldi averages before it and counts utterances
cepstra: 24
vad: true  # keep only the frames with speech
dither: 0.0  # noise in 16-bit steps (Kaldi uses 1); it makes the model randomized
top_components: null  # if set, each frame uses only its best Gaussians (Kaldi: 20)
min_posterior: 0.0  # drop smaller posteriors (Kaldi: 0.025)
ubm_frames: 100000  # frames sampled to train the UBM; about 1000 a component or more
ubm_iterations: 16  # diagonal EM steps; a quarter as many full ones follow
extractor_iterations: 3
