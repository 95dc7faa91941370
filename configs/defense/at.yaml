# Audio turbulence: add white Gaussian noise.
type: asr_sr_bench.defenses.noise:Turbulence
snr_db: 16.0  # against each utterance's own power
