# Feature compression of the delta features by warped k-means, which keeps the time order.
type: asr_sr_bench.defenses.compression:WarpedCompression
ratio: 0.1  # clusters per frame
stage: delta  # original, delta, cmvn or final
start: random  # random boundaries, or even ones, which make the defense deterministic
