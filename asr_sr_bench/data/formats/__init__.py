"""A reader for each way in which a corpus lists its utterances. `corpus.read_corpus` picks among them."""
