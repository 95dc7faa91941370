# Resemblyzer's pretrained speaker encoder, scored by cosine.
type: asr_sr_bench.models.resemblyzer:Resemblyzer
source: null  # a file of weights, or its folder; by default those of the installed package
