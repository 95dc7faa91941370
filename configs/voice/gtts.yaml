# Google Translate's voice. It needs the extra `gtts`, and sends your sentences to Google.
type: asr_sr_bench.voices.google:GoogleVoice
language: en
domain: com  # sets the accent: com, co.uk, com.au
timeout: 30.0  # seconds a request
