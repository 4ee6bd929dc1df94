# Learns a built-in corpus of synthetic syllables in about two minutes on two cores.
base: cpu
data:
  train: builtin:syllables
model:
  latent_channels: 16
  text_encoder: {channels: 48, feed_forward_channels: 96, layers: 2}
  posterior: {channels: 48, layers: 2}
  flow: {channels: 32, layers: 1}
  pitch_predictor: {layers: 2}
  intonation: regressed
alignment:
  guide_steps: 150
vocoder:
  envelope: {channels: 48}
discriminator:
  spectral: {channels: 8}
loss:
  kl: 1
  adversarial: 1
  pitch: 3
optimizer:
  learning_rate: 3e-3
schedule:
  steps: 600
  waveform_adversarial_start: 0
  duration_adversarial_start: 0
train:
  batch_size: 4
  segment_frames: 12
  max_steps: 600
  eval_interval: 300
  eval_samples: 1
  save_interval: 300
