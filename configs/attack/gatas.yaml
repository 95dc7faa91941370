# GATAS as published: NSGA-II blends noise into a voice's text embedding. Needs texts=.
type: asr_sr_bench.generation.gatas:Gatas
population: 100
generations: 100  # at most; the initial population is the first
min_generations: 0  # before it may stop because both thresholds are met
zero_anchor: false  # put the reference into the initial population
noise: global  # one mean and deviation for the whole embedding; or per_channel
noise_draws: 1  # tries for a noise embedding that is audible
