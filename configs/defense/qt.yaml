# Quantization: round each sample to a coarser grid.
type: asr_sr_bench.defenses.quantize:Quantize
step: 512  # on the 16-bit scale; to keep b bits, use 2^(16 - b)
