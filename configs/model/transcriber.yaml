# Your own function as a recogniser: one NumPy clip in, text out.
type: asr_sr_bench.models.adapter_sources:transcriber
source: null  # module:name, or an .onnx file whose output is text
sample_rate: 16000  # the rate that it expects, unless its own files say
version: ""  # your label for the model; where we cannot see its weights, finished results are reused only under the same one
