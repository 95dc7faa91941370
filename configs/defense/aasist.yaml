# AASIST or AASIST-L, a countermeasure against synthetic and converted speech.
type: asr_sr_bench.detectors.aasist:Aasist
source: null  # AASIST.pth or AASIST-L.pth, from github.com/clovaai/aasist
window: whole  # a clip over 4.04 s gets the lowest score of its windows; first scores only its start
false_alarms: 0.05  # the share of clean development clips that the threshold refuses
threshold: null  # a score must exceed it; if set, it replaces false_alarms
