base: cpu
data:
  train: builtin:syllables
audio:
  sample_rate: 16000
model:
  latent_channels: 4
  speaker_channels: 4
  text_encoder:
    channels: 8
    feed_forward_channels: 8
    layers: 2
  posterior:
    channels: 8
    layers: 2
    kernel_size: 3
  flow:
    couplings: 2
    channels: 4
    layers: 1
  duration_predictor:
    channels: 4
    layers: 1
  pitch_predictor:
    channels: 4
    layers: 1
    dropout: 0.0
  latent_sampler:
    channels: 8
    encoder_layers: 1
    layers: 1
    dropout: 0.0
    steps: 2
vocoder:
  channels: 16
  source_channels: 8
  source_dilations:
  - - 1
  - - 1
  - - 1
  filter_kernel_sizes:
  - 5
  filter_dilations:
  - - 1
  envelope:
    knots: 8
    channels: 16
    layers: 1
discriminator:
  spectral:
    fft_sizes:
    - 256
    channels: 2
    max_channels: 4
    kernel_sizes:
    - - 3
      - 3
    - - 3
      - 3
    strides:
    - - 2
      - 4
    - - 1
      - 1
  period:
    periods:
    - 3
    channels: 2
    max_channels: 4
    strides:
    - 3
    - 3
  duration:
    channels: 4
    layers: 1
alignment:
  guide_steps: 150
schedule:
  steps: 200
  waveform_adversarial_start: 50
  duration_adversarial_start: 50
train:
  batch_size: 3
  segment_frames: 8
  max_steps: 100
  log_interval: 2
  eval_samples: 0
  scoring_share: 0
