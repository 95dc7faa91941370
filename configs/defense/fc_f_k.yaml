# Feature compression of the voiced frames by k-means.
type: asr_sr_bench.defenses.compression:KMeansCompression
ratio: 0.1  # clusters per frame
stage: final  # original, delta, cmvn or final
distance: euclidean  # euclidean or cosine
start: kmeans++  # kmeans++, or random frames
