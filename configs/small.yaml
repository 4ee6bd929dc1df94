# 16 kHz and 1.5 M parameters: shows in 15 minutes, on a CPU, whether a corpus learns.
audio:
  sample_rate: 16000
model:
  latent_channels: 32
  speaker_channels: 16
  text_encoder: {channels: 96, feed_forward_channels: 192, layers: 3, dropout: 0}
  posterior: {input: mel, channels: 96, layers: 3, kernel_size: 3}
  flow: {couplings: 2, channels: 64, layers: 2}
  duration_predictor: {channels: 64, layers: 2, dropout: 0}
  pitch_predictor: {channels: 64, layers: 4, dropout: 0}
alignment:
  guide_steps: 150
excitation:
  dilation_rate: stage
vocoder:
  channels: 128
  source_channels: 64
  source_dilations: [[1], [1], [1]]
  filter_kernel_sizes: [3, 5]
  filter_dilations: [[1, 2], [2, 6]]
discriminator:
  spectral:
    fft_sizes: [512]
    channels: 8
    kernel_sizes: [[3, 9], [3, 9], [3, 3], [3, 3]]
    strides: [[1, 2], [1, 2], [1, 1], [1, 1]]
  period: {periods: [2, 3], channels: 8, max_channels: 32, strides: [3, 3, 3]}
  duration: {channels: 32, layers: 2, dropout: 0}
loss:
  extra_mel_fft_sizes: [256, 2048]
  latent_mel: 45
optimizer:
  learning_rate: 1.5e-3
schedule: {name: cosine, warmup_steps: 30, steps: 2400}
train:
  batch_size: 8
  segment_frames: 16
  num_workers: 0
  max_steps: 2400
  log_interval: 50
  eval_interval: 500
  save_interval: 500
