# SEC4SR's schedule for AudioNet, and the published sizes of the other speaker models.
epochs: 300
batch_size: 128
learning_rate: 0.001
schedule: constant
crop_seconds: 5.0
model:
  ivector_plda: {components: 2048, covariance: full, embedding_size: 400, lda_size: 200, smoothing: 0,
                 enrollment: speakerguard, ubm_frames: 2000000, extractor_iterations: 5}
  xvector_plda: {width: 512, pooled_width: 1500, embedding_size: 512, lda_size: 200, smoothing: 0}
  ecapa: {width: 1024, bottleneck: 128, embedding_size: 192}
