# Your own speaker classifier: (clips, samples) in, logits out.
type: asr_sr_bench.models.adapter_sources:classifier
source: null  # module:name, or an .onnx or .pt2 file
speakers: []  # their names in the corpus, in the order of the logits
sample_rate: 16000  # the rate that it expects, unless its own files say
version: ""  # your label for the model; where we cannot see its weights, finished results are reused only under the same one
