# A trained i-vector or x-vector model in Kaldi's files, binary or text.
type: asr_sr_bench.models.formats.kaldi:open_kaldi
source: null  # the folder that holds final.ie or final.raw, at most three levels down
backend: null  # the folder with plda, mean.vec and transform.mat, if not under source
scoring: plda  # plda or cosine
enrollment: speakerguard  # speakerguard averages after the back end; kaldi averages before it and counts utterances
vad: true  # keep only the frames with speech
dither: 0.0  # noise in 16-bit steps, whatever mfcc.conf says; it makes the model randomized
top_components: null  # i-vectors only: if set, each frame uses only its best Gaussians (Kaldi: 20)
min_posterior: 0.0  # i-vectors only: drop smaller posteriors (Kaldi: 0.025)
