# The smallest model that still has every part. Tests add the corpus and the folders.
base: demo
model:
  latent_channels: 4
  speaker_channels: 4
  text_encoder: {channels: 8, feed_forward_channels: 8, layers: 2, dropout: 0.1}
  posterior: {channels: 8, layers: 2}
  flow: {couplings: 2, channels: 4, layers: 1}
  latent_sampler: {channels: 8, encoder_layers: 1, layers: 1, steps: 2}
  duration_predictor: {channels: 4, layers: 1, dropout: 0.1}
  pitch_predictor: {channels: 4, layers: 1}
  intonation: sampled
shifted_targets: {share: 0.3}
vocoder:
  channels: 16
  source_channels: 8
  filter_dilations: [[1]]
  envelope: {knots: 8, channels: 16, layers: 1}
discriminator:
  spectral: {fft_sizes: [256], channels: 2, max_channels: 4, kernel_sizes: [[3, 3], [3, 3]], strides: [[2, 4], [1, 1]]}
  period: {periods: [3], channels: 2, max_channels: 4, strides: [3, 3]}
  duration: {channels: 4, layers: 1, dropout: 0.1}
loss:
  extra_mel_fft_sizes: [256]
schedule: {name: exponential, warmup_steps: 2, epoch_decay: 0.9}
train:
  batch_size: 3
  segment_frames: 4
  precision: fp32
  processes: 1
  max_steps: 2
  log_interval: 1
  eval_samples: 0
  average_decay: null
