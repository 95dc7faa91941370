# SpeakerGuard's trained AudioNet, x-vector or i-vector model.
type: asr_sr_bench.models.formats.speakerguard:open_speakerguard
source: null  # a checkpoint, or the folder xv_plda or iv_plda
labels: null  # AudioNet only: a file of lines like '103' 0; by default the one *label*.txt beside the checkpoint
backend: null  # the folder with plda.txt, mean.vec and transform.txt, if not beside the model
scoring: plda  # plda or cosine; this and the rest are not for AudioNet
enrollment: speakerguard  # speakerguard averages after the back end; kaldi averages before it and counts utterances
vad: true  # true as in the paper; SpeakerGuard's later code has none
dither: 0.0  # noise in 16-bit steps (SpeakerGuard uses 1); it makes the model randomized
