run:
  root: logs
  wandb_project: null
data:
  train: builtin:syllables
  val: null
  audio_dir: null
  exclude: null
  val_clips: 32
  split_seed: 1234
  format: auto
  frontend: chars
  language: en-us
  phoneme_style: auto
  normalize: true
  style_folders: false
  dictionary: null
  context_model: null
  context_layer: -3
  context_revision: null
  encoding: null
  cache_dir: null
  min_seconds: 0.05
  max_seconds: 30.0
  max_skipped: 0.3
  clean: true
  trim_silence: true
  silence_db: 40.0
  loudness: -23.0
  f0_tracker: swiftf0
  f0_repair: true
  f0_limits: adaptive
audio:
  sample_rate: 16000
  hop_length: 256
  fft_size: 1024
  win_length: null
  mel_bands: 80
  mel_fmin: 0.0
  mel_fmax: null
  f0_min: 65.0
  f0_max: 800.0
model:
  architecture: sifivits
  latent_channels: 4
  speaker_channels: 4
  tones: false
  languages:
  - en-us
  styles: []
  context_channels: 0
  text_encoder:
    channels: 8
    feed_forward_channels: 8
    layers: 2
    heads: 2
    window: 4
    kernel_size: 3
    dropout: 0.1
  posterior:
    input: mel
    channels: 8
    layers: 2
    kernel_size: 3
  flow:
    couplings: 2
    channels: 4
    layers: 1
    kernel_size: 5
    heads: 2
    pitch_conditioning: true
    follows_shift: false
  duration_predictor:
    channels: 4
    layers: 1
    kernel_size: 3
    dropout: 0.1
  pitch_predictor:
    channels: 4
    layers: 1
    kernel_size: 3
    dropout: 0.0
  prior: flow_matching
  latent_sampler:
    channels: 8
    encoder_layers: 1
    layers: 1
    dropout: 0.0
    steps: 2
  pitch_contour: spline
  intonation: sampled
  intonation_solver: midpoint
  temperature: 1.0
  pitch_smoothing: 0.0
alignment:
  noise: 0.01
  noise_decay: 2e-06
  guide_steps: 150
excitation:
  signal_types:
  - pulses
  - noise
  sine_f0: continuous
  interpolate_f0: true
  restart_phase: false
  sine_amplitude: 1.0
  voiced_noise: 0.0
  unvoiced_noise: 0.33
  dilation_f0: continuous
  dilation_rate: stage
  dense_factors:
  - 1.0
  - 4.0
  - 8.0
vocoder:
  channels: 16
  source_channels: 8
  kernel_size: 7
  upsample_scales:
  - 8
  - 8
  - 4
  source_dilations:
  - - 1
  - - 1
  - - 1
  filter_kernel_sizes:
  - 5
  filter_dilations:
  - - 1
  filter_second_convs: false
  envelope:
    knots: 8
    channels: 16
    network: convnext
    layers: 1
    extra_signals:
    - pulses
    - noise
    subframes: 2
shifted_targets:
  share: 0.0
  semitones:
  - -12.0
  - 12.0
discriminator:
  spectral:
    fft_sizes:
    - 256
    hop_lengths: null
    win_lengths: null
    magnitude: complex
    channels: 2
    max_channels: 4
    padded: true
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
    kernel_sizes:
    - 5
    - 3
  duration:
    channels: 4
    layers: 1
    kernel_size: 3
    dropout: 0.0
loss:
  mel: 45.0
  extra_mel_fft_sizes:
  - 256
  - 2048
  stft: 0.0
  latent_mel: 45.0
  kl: 0.06
  latent_sampler: 5.0
  adversarial: 4.0
  feature_matching: 2.0
  residual: 1.0
  duration: 1.0
  duration_adversarial: 0.1
  pitch: 1.0
  voicing: 1.0
  intonation: 1.0
optimizer:
  name: adamw
  learning_rate: 0.0025
  muon_learning_rate: 0.005
  gentle_parts: []
  gentle_learning_rate: 0.0001
  betas:
  - 0.8
  - 0.99
  eps: 1e-09
  weight_decay: 0.01
  clip_norm: null
  clip_value: null
  D:
    name: null
    learning_rate: 0.002
    muon_learning_rate: 0.002
    betas: null
    weight_decay: null
  DUR:
    name: null
    learning_rate: null
    muon_learning_rate: null
    betas: null
    weight_decay: null
schedule:
  name: cosine
  warmup_steps: 30
  epoch_decay: 0.999875
  milestones: null
  factor: 0.5
  steps: 200
  floor: 0.05
  waveform_adversarial_start: 50
  duration_adversarial_start: 50
  D:
    name: null
    warmup_steps: null
    epoch_decay: null
    milestones: null
    factor: null
    steps: null
    floor: null
  DUR:
    name: null
    warmup_steps: null
    epoch_decay: null
    milestones: null
    factor: null
    steps: null
    floor: null
train:
  max_steps: 100
  max_epochs: null
  max_minutes: null
  batch_size: 3
  accumulation: 1
  min_speaker_share: 0.5
  max_batch_frames: null
  segment_frames: 8
  device: any
  precision: auto
  tf32: true
  compile: false
  deterministic: false
  average_decay: 0.99
  gain_db: null
  max_skipped_steps: 20
  processes: auto
  num_workers: auto
  seed: 1234
  log_interval: 2
  eval_interval: 1200
  eval_samples: 0
  scoring_share: 0.0
  save_interval: 600
  keep_checkpoints: 3
  keep_best: text_mcd
  test_sentences: []
finetune:
  base: null
  scale_steps: false
  inherit: null
  parts: null
  freeze: []
  posterior_steps: 400
  discriminator: null
  duration_discriminator: null
