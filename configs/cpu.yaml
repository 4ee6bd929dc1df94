# A 16 kHz voice from scratch within an hour on a CPU. docs/measurements.md has the evidence.
audio:
  sample_rate: 16000
model:
  latent_channels: 32
  speaker_channels: 16
  text_encoder: {channels: 96, feed_forward_channels: 192, layers: 3, dropout: 0}
  posterior: {input: mel, channels: 96, layers: 3, kernel_size: 3}
  flow: {couplings: 2, channels: 64, layers: 2, follows_shift: false}
  duration_predictor: {channels: 64, layers: 2, dropout: 0}
  pitch_predictor: {channels: 64, layers: 4, dropout: 0}
  intonation: sampled
excitation:
  signal_types: [pulses, noise]
  dilation_rate: stage
vocoder:
  channels: 64
  source_channels: 32
  source_dilations: [[1], [1], [1]]
  filter_kernel_sizes: [5]
  filter_dilations: [[1, 3]]
  envelope: {knots: 32, channels: 128}
shifted_targets:
  share: 0.1
discriminator:
  spectral:
    fft_sizes: [512]
    magnitude: log
    channels: 16
    kernel_sizes: [[3, 9], [3, 9], [3, 3], [3, 3]]
    strides: [[1, 2], [1, 2], [1, 1], [1, 1]]
  period: {periods: [3], channels: 8, max_channels: 32, strides: [3, 3, 3]}
  duration: {channels: 32, layers: 2, dropout: 0}
loss:
  extra_mel_fft_sizes: [256, 2048]
  latent_mel: 45
  kl: 0.5
  adversarial: 4
optimizer:
  learning_rate: 2.5e-3
  muon_learning_rate: 7e-3
schedule:
  name: cosine
  warmup_steps: 30
  steps: 3600
  floor: 0.01
  waveform_adversarial_start: 400
  duration_adversarial_start: 800
train:
  batch_size: 8
  segment_frames: 20
  num_workers: 0
  compile: false  # on a GPU it would take longer than the run
  max_steps: 3600
  log_interval: 50
  eval_interval: 600
  save_interval: 600
