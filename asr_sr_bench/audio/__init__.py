"""Reading, writing and synthesising mono 16 kHz audio."""
