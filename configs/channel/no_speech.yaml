# Silence or noise in place of the utterance, for task=hallucination.
type: asr_sr_bench.channels.pauses:NoSpeech
seconds: 5.0
sound: silence  # or noise
source: null  # a folder of noises; without one, white noise
level_db: -30.0  # of the noise, in dB of full scale
