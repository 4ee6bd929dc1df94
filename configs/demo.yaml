# Learns a built-in corpus of synthetic syllables in about two minutes on two cores.
base: small
data:
  train: builtin:syllables
model:
  latent_channels: 16
  text_encoder: {channels: 48, feed_forward_channels: 96, layers: 2}
  posterior: {channels: 48, layers: 2}
  flow: {channels: 32, layers: 1}
  pitch_predictor: {layers: 2}
vocoder:
  channels: 64
  source_channels: 32
  filter_kernel_sizes: [5]
  filter_dilations: [[1, 3]]
discriminator:
  period: {periods: [3]}
loss:
  pitch: 3
optimizer:
  learning_rate: 3e-3
schedule:
  steps: 700
train:
  batch_size: 4
  segment_frames: 12
  max_steps: 700
  eval_interval: 350
  eval_samples: 1
  save_interval: 350
