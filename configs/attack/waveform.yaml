# GATAS's search on the waveform, blending each sample with Gaussian noise. Needs texts=.
type: asr_sr_bench.generation.gatas:Waveform
population: 100
generations: 100  # at most; the initial population is the first
min_generations: 0  # before it may stop because both thresholds are met
zero_anchor: false  # put the reference into the initial population
