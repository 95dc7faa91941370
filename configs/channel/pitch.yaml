# Higher or lower at the same tempo. Severities: 3, 6, 9, 12 semitones either way.
type: asr_sr_bench.channels.effects:Pitch
semitones: 3.0
