# A small speaker classifier on the harmonics of voiced speech, for robust and certified training. train.py trains it.
type: asr_sr_bench.models.harmonic:HarmonicNet
bandwidth: 2000  # Hz: 1000, 2000 or 4000
width: 128
noise_floor: 0.0  # train.py noise_floor= sets it
window: hann  # or sine, which lets less noise into a bin
knee: 2.0  # a bin counts from about this many times the floor's power
members: 1  # networks on the one spectrum, each trained alone, whose scores are averaged
level: null  # such as 0.05: each clip's low band is scaled to this root mean square, so that loudness changes no decision
