# Learns a built-in corpus of synthetic syllables in a few minutes on two cores.
base: cpu
data:
  train: builtin:syllables
  frontend: chars
  loudness: null
audio:
  sample_rate: 16000
model:
  latent_channels: 16
  text_encoder: {channels: 48, feed_forward_channels: 96, layers: 2, dropout: 0}
  posterior: {channels: 48}
  latent_sampler: {channels: 48, encoder_layers: 1, layers: 2}
  duration_predictor: {dropout: 0}
  pitch_predictor: {layers: 2}
  intonation: regressed
vocoder:
  envelope: {knots: 32, channels: 48, layers: 2}
discriminator:
  spectral: {fft_sizes: [512], channels: 8, max_channels: 16}
loss:
  kl: 0.5
  adversarial: 1
  pitch: 3
optimizer:
  learning_rate: 3e-3
  muon_learning_rate: 7e-3
schedule:
  floor: 0.01
  waveform_adversarial_start: 0
  duration_adversarial_start: 0
  fitted: [  # these follow the length of the run
    schedule.steps, schedule.warmup_steps, alignment.guide_steps,
    train.average_decay, train.log_interval, train.save_interval, train.eval_interval,
  ]
train:
  batch_size: 4
  segment_frames: 12
  default_epochs: null
  max_steps: 600
  eval_samples: 1
