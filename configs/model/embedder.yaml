# Your own speaker encoder: (clips, samples) in, (clips, dimensions) out, scored by cosine.
type: asr_sr_bench.models.adapter_sources:embedder
source: null  # module:name, or an .onnx or .pt2 file
sample_rate: 16000  # the rate that it expects
