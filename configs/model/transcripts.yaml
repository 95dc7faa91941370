# What a vendor sent back for the audio of export=. It has no speed, and cannot be attacked.
type: asr_sr_bench.models.transcripts:Transcripts
source: ""  # a CSV or JSON Lines file with id and text, Kaldi's text, or a folder of .txt, .srt or .vtt files
partial: false  # go on if some transcripts are missing; each is then an error, and never silence
