# Silence or noise beside the utterance.
type: asr_sr_bench.channels.pauses:Pause
seconds: 5.0
sound: silence  # or noise
source: null  # a folder of noises; without one, white noise
level_db: -30.0  # of the noise, in dB of full scale
place: after  # or before
