# PocketSphinx for US English: weak, text only, and needs no download.
type: asr_sr_bench.models.sphinx:Sphinx
language: null  # by default the run's; any but English is refused
