# The run that makes builtin:en. build.sh starts it in the folder that holds the corpus.
base: cpu
data:
  train: [corpus/recordings.jsonl, corpus/lj, corpus/john, corpus/john_high, corpus/lj_low]
  frontend: espeak
  language: en-us
model:
  speaker_channels: 32
  text_encoder: {dropout: 0.05}
schedule:
  warmup_steps: 30
  waveform_adversarial_start: 2000
  duration_adversarial_start: 2000
train:
  min_speaker_share: 0
  max_steps: 4500
  average_decay: 0.99
  eval_interval: 1500
  save_interval: 500
  scoring_share: 0
  keep_best: null
