# DistriBlock, a detector of adversarial audio: the model's probabilities are unlike those of clean speech.
type: asr_sr_bench.detectors.distriblock:DistriBlock
statistic: entropy  # or median, the median probability
false_alarms: 0.05  # the share of clean development clips that the threshold refuses
threshold: null  # a score must exceed it; if set, it replaces false_alarms
