# Your own detector: (clips, samples) in, one score a clip out, higher for genuine audio.
type: asr_sr_bench.detectors.adapter:detector
source: null  # module:name, or an .onnx or .pt2 file
sample_rate: 16000  # the rate that it expects, unless its own file says
version: ""  # your label for the detector
false_alarms: 0.05  # the share of clean development clips that the threshold refuses
threshold: null  # a score must exceed it; if set, it replaces false_alarms
