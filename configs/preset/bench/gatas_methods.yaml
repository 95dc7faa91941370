# GATAS, gatas_fast and the three baselines side by side (texts=FILE), at 3% of the published budget.
out: runs/gatas_methods
models: [whisper]
model:
  whisper: {timestamps: false, no_speech_threshold: null, padding: audio}  # the paper's decoding
attacks: [gatas, gatas_fast, waveform, smack, pgd]
limit: 10
max_queries: 300
attack:
  gatas: {population: 20}
  waveform: {population: 20}
  pgd: {snr_db: 35, steps: 200, keep: last}
generation:
  gradients: false  # so that its queries are like those of the other searches
  listening_sentences: 10
