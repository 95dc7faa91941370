# A phaser. Severities: 0.3, 0.5, 0.7, 0.9.
type: asr_sr_bench.channels.effects:Phaser
decay: 0.5
