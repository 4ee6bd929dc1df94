# A 22.05 kHz voice from scratch in about an hour on a CPU. docs/measurements.md has the evidence.
model:
  latent_channels: 32
  speaker_channels: 16
  text_encoder: {channels: 96, feed_forward_channels: 192, layers: 3}
  posterior: {channels: 96, layers: 2, kernel_size: 3}
  flow: {couplings: 2, channels: 32, layers: 1}
  latent_sampler: {channels: 128, encoder_layers: 2, layers: 4, dropout: 0}
  duration_predictor: {channels: 64, layers: 2}
  pitch_predictor: {channels: 64, layers: 4, dropout: 0}
excitation:
  dilation_rate: stage
vocoder:
  channels: 32
  source_channels: 32
  source_dilations: [[1], [1], [1]]
  filter_kernel_sizes: [5]
  filter_dilations: [[1]]
  envelope: {channels: 192}
discriminator:
  spectral:
    fft_sizes: [512, 1024]
    channels: 16
    max_channels: 32
    kernel_sizes: [[3, 9], [3, 5], [3, 3], [3, 3]]
    strides: [[1, 4], [2, 2], [1, 2], [1, 1]]
  period: {periods: [3], channels: 8, max_channels: 32, strides: [3, 3, 3]}
  duration: {channels: 32, layers: 2, dropout: 0}
loss:
  adversarial: 4
optimizer:
  learning_rate: 2.5e-3
  muon_learning_rate: 5e-3
  D: {learning_rate: 2e-3, muon_learning_rate: 2e-3}
schedule:
  name: cosine
  fitted: [  # these follow the length of the run
    schedule.steps, schedule.warmup_steps,
    schedule.waveform_adversarial_start, schedule.duration_adversarial_start,
    train.average_decay, train.log_interval, train.save_interval, train.eval_interval,
  ]
train:
  batch_size: 8
  device: any
  default_epochs: 40
  max_steps: 3600
