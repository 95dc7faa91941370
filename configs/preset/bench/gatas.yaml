# Natural-sounding tests for a recogniser from your sentences (texts=FILE), each losing one content word.
out: runs/gatas
models: [whisper]
attacks: [gatas_fast]
limit: 10
max_queries: 100
attack:
  gatas_fast: {goal: one_word}
