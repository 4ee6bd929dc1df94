# What `22khz` means with `model.architecture: sifi_vits2`. The default sizes are the published ones.
optimizer:
  learning_rate: 5e-4
  muon_learning_rate: 2e-3
  D: {learning_rate: 2e-4}
schedule:
  name: cosine
  warmup_steps: 200
  steps: 100000
  waveform_adversarial_start: 2000
  duration_adversarial_start: 4000
train:
  batch_size: 32
  max_steps: 100000
