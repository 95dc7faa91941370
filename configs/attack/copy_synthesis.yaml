# Spoofs for task=trials and task=spoof: test clips, rebuilt from their mel spectrograms. No voice is cloned.
type: asr_sr_bench.attacks.spoofers:CopySynthesis
clips: 200  # the most that are spoofed
bands: 80
iterations: 32
