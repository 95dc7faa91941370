# GATAS's published comparison (texts=FILE): up to 10,000 queries a sentence, so hours each on a CPU.
out: runs/gatas_published
models: [whisper]
model:
  whisper: {timestamps: false, no_speech_threshold: null, padding: audio}  # the paper's decoding
attacks: [gatas, waveform, smack, pgd]
limit: 100
attack:
  pgd: {snr_db: 35, steps: 200, keep: last}
generation:
  listening_sentences: 10
