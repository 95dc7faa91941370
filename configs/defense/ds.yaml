# Down-sampling to a lower rate and back.
type: asr_sr_bench.defenses.downsample:Downsample
ratio: 0.45  # the lower rate, as a share of 16 kHz
