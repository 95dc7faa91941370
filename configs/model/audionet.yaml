# SEC4SR's convolutional speaker classifier. train.py trains it.
type: asr_sr_bench.models.audionet:AudioNet
