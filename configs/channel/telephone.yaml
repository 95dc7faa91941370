# A telephone line: 300 to 3400 Hz at 8 kHz, through a codec.
type: asr_sr_bench.channels.telephone:Telephone
codec: mulaw  # band (none), mulaw, alaw, gsm or amr_nb
