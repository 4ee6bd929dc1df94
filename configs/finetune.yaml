# Minutes of speech, on top of `finetune.base`. Sizes and the front end are the base's.
finetune:
  inherit: true
shifted_targets:
  share: 0.3
loss:
  extra_mel_fft_sizes: [256, 2048]
  latent_mel: 45
  kl: 1
  adversarial: 4
optimizer:
  learning_rate: 2e-3
  muon_learning_rate: 3e-3
  gentle_parts: [text_encoder, flow]
  gentle_learning_rate: 2e-4
schedule:
  name: cosine
  warmup_steps: 30
  steps: 1200
  floor: 0.01
  waveform_adversarial_start: 100
  duration_adversarial_start: 300
train:
  batch_size: 4
  segment_frames: 32
  num_workers: 0
  max_steps: 1200
  log_interval: 25
  eval_interval: 400
  save_interval: 400
