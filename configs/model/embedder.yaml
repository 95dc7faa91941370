# Your own speaker encoder: (clips, samples) in, (clips, dimensions) out, scored by cosine.
type: asr_sr_bench.models.adapter_sources:embedder
source: null  # module:name, an .onnx or .pt2 file, or the name or folder of a transformers x-vector model
sample_rate: 16000  # the rate that it expects, unless its own files say
version: ""  # your label for the model; where we cannot see its weights, finished results are reused only under the same one
