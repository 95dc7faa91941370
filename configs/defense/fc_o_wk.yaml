# Feature compression of the original features by warped k-means, which keeps the time order.
type: asr_sr_bench.defenses.compression:WarpedCompression
ratio: 0.35  # clusters per frame
stage: original  # original, delta, cmvn or final
start: random  # random boundaries, or even ones, which make the defense deterministic
