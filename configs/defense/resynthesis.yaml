# A purifier: the audio is rebuilt from its mel spectrogram by Griffin-Lim.
type: asr_sr_bench.defenses.resynthesis:Resynthesis
bands: 80
iterations: 32
