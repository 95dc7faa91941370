asdf:  # for a run with `mutator`: homophone, augmenter, deletion, plurality, tense, all or none
  iterations: 2  # texts made from one iteration's failures open the next
  time_budget: null  # seconds of speaking and transcribing an iteration; cached work counts as it was recorded
  batch_size: null  # corpus texts an iteration; by default all that remain
  estimator: null  # orders each batch after the first: tfidf, a Hugging Face name or folder, or module:Class
  retries: 0  # how many more times to ask a recogniser that crashed or gave no words
  target: null  # the recogniser whose failed audio is copied to failed_test_cases/
  recompute: false  # drop the cached audio and transcripts first
  needs_content: true  # set aside sentences that have only function words
  language_model: google-bert/bert-base-uncased  # the augmenter's
  examples: null  # a file of sentences for homophone, in place of WordNet's examples
