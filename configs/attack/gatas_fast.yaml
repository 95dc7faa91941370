# GATAS with few queries: single sounds are edited, checked by PESQ first, and combined. Needs texts=.
type: asr_sr_bench.generation.fast:GatasFast
queries: 500  # at most
goal: thresholds  # stop when both thresholds are met; or one_word, at the first lost content word
shrink_steps: 3  # bisections that weaken an edit which lost a word
patience: 60  # queries to go on for, once a clip has met the goal, while the guide has vouched for none
directions: 32  # noise embeddings that a token may take its noise from; GATAS has 1
noise: global  # one mean and deviation for the whole embedding; or per_channel
