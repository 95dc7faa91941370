# Feature compression of the normalised features by warped k-means, which keeps the time order.
type: asr_sr_bench.defenses.compression:WarpedCompression
ratio: 0.1  # clusters per frame
stage: cmvn  # original, delta, cmvn or final
start: random  # random boundaries, or even ones, which make the defense deterministic
