# A detector of adversarial audio: the transcript or the embedding changes too much under a transformation.
type: asr_sr_bench.detectors.change:OutputChange
transformation: resynthesis  # or another defense of the waveform, such as qt, ds or lpf
false_alarms: 0.05  # the share of clean development clips that the threshold refuses
threshold: null  # a score must exceed it; if set, it replaces false_alarms
