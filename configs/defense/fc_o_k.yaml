# Feature compression of the original features by k-means.
type: asr_sr_bench.defenses.compression:KMeansCompression
ratio: 0.2  # clusters per frame
stage: original  # original, delta, cmvn or final
distance: euclidean  # euclidean or cosine
start: kmeans++  # kmeans++, or random frames
