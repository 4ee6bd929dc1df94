# What `22khz` means with `model.architecture: sifi_vits2`. The default sizes are the published ones.
optimizer:
  learning_rate: 5e-4
  muon_learning_rate: 2e-3
  D: {learning_rate: 2e-4}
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
