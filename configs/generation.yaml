generation:  # for tests that are generated from `texts`
  skip: 0  # sentences to pass over before `limit` counts
  max_overlap: 0.5  # the thresholds: at most this share of the content words is kept,
  min_pesq: 3.5  # with at least this PESQ against the reference
  sketch: null  # steer by Whisper's approximate encoder, several times faster; null is true for gatas_fast alone
  gradients: null  # let gatas_fast follow a local Whisper's gradients to both thresholds; false keeps it to transcripts
  second_opinion: openai/whisper-small  # confirms failures: a Whisper's hub name or folder, a model's name, or null
  guide: null  # tells gatas_fast mispronunciations; named likewise, or none. null is Whisper base beside Whisper small
  naturalness: auto  # utmos, dnsmos, or auto: UTMOS if it is installed and its weights can be had
  embedding_model: sentence-transformers/all-MiniLM-L6-v2  # for the distance in meaning; or null
  padding: silence  # of the shorter spectrogram; or published, with 0 dB
  listening_sentences: 0  # write listening.html, a blind listening study of this many sentences
  ratings: []  # listeners' CSV files, or folders of them, to make the table of opinion scores from
