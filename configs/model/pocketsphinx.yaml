# PocketSphinx for US English: weak, text only, and needs no download.
type: asr_sr_bench.models.sphinx:Sphinx
