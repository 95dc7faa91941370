out: runs/train  # the same command resumes in it
models: [audionet]  # one speaker model to train; or whisper or wav2vec2, to fine-tune
defenses: []  # layers that become part of the model (AdvT+X)
adversarial: null  # fgsm, pgd or pgd_fast: the attack that makes training examples (AdvT)
adversarial_share: 0.5  # of each batch, rounded up
overfitting_guard: null  # validate under PGD-10, and stop once that accuracy falls by 20 points; on for attacks of 1 or 2 steps
trades: 0.0  # the weight of the divergence between clean and attacked scores, which replaces AdvT's loss
weight_average: 0.0  # the decay of a moving average of the weights, such as 0.995; 0 for none
awp: 0.0  # adversarial weight perturbation, as a share of each matrix's norm, such as 0.005
noise_floor: 0.0  # the model hardly sees what lies under white noise of this deviation
epochs: null  # 30; for a recogniser, 2
batch_size: null  # on each device: 32; for a recogniser, 4
learning_rate: null  # Adam's, at the peak under one_cycle: 0.003; for a recogniser, 0.00001
schedule: one_cycle  # or constant
crop_seconds: null  # 2; a recogniser hears whole utterances
splice: null  # make each crop of this many pieces, from any of its speaker's training utterances
noise: null  # each clean example gains a copy with uniform noise of at most this: 0.002; for a recogniser, 0 for none
augment: null  # for those copies in place of noise: channels, as in room+noise, or a waveform defense such as any_codec
validate_every: 5  # epochs; the best validated weights are kept
speakers: null  # how many to train on: all for a classifier, half for a model that enrolls, 4 in 5 for a recogniser
