# 22.05 kHz, for a GPU. docs/configs.md says which of these sizes are measured.
model:
  latent_channels: 48
  speaker_channels: 64
  text_encoder: {channels: 192, feed_forward_channels: 384, layers: 4}
  posterior: {channels: 128, layers: 4, kernel_size: 3}
  flow: {couplings: 2, channels: 64, layers: 2}
  latent_sampler: {channels: 256, encoder_layers: 3, layers: 6}
  duration_predictor: {channels: 128, layers: 3}
  pitch_predictor: {channels: 128, layers: 4}
excitation:
  dilation_rate: stage
vocoder:
  channels: 64
  source_channels: 64
  source_dilations: [[1], [1], [1]]
  filter_kernel_sizes: [5]
  filter_dilations: [[1, 3]]
  envelope: {channels: 256, layers: 6}
discriminator:
  spectral:
    fft_sizes: [256, 512, 1024]
    channels: 16
    max_channels: 64
    kernel_sizes: [[3, 9], [3, 5], [3, 3], [3, 3]]
    strides: [[1, 4], [2, 2], [1, 2], [1, 1]]
  period: {periods: [2, 3], channels: 8, max_channels: 128, strides: [3, 3, 3]}
  duration: {channels: 64, layers: 2}
loss:
  adversarial: 3
optimizer:
  learning_rate: 1e-3
  muon_learning_rate: 3e-3
  D: {learning_rate: 1e-3, muon_learning_rate: 1e-3}
schedule:
  name: cosine
  fitted: [  # these follow the length of the run
    schedule.steps, schedule.warmup_steps,
    schedule.waveform_adversarial_start, schedule.duration_adversarial_start,
    train.average_decay, train.log_interval, train.save_interval, train.eval_interval,
  ]
train:
  batch_size: 32
  default_epochs: 250
  max_steps: 100000
