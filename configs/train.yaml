out: runs/train  # the same command resumes in it
models: [audionet]  # one speaker model
defenses: []  # layers that become part of the model (AdvT+X)
adversarial: null  # fgsm or pgd: the attack that makes training examples (AdvT)
adversarial_share: 0.5  # of each batch, rounded up
epochs: 30
batch_size: 32  # on each device
learning_rate: 0.003  # Adam's; the peak under one_cycle
schedule: one_cycle  # or constant
crop_seconds: 2.0
noise: 0.002  # each clean example gains a copy with uniform noise of at most this; 0 for none
augment: null  # for those copies in place of noise: channels, as in room+noise, or a waveform defense such as any_codec
validate_every: 5  # epochs; the best validated weights are kept
speakers: null  # how many to train on: all for a classifier, half for a model that enrolls the others
