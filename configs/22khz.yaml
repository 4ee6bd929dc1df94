# 22.05 kHz, for a GPU. The sizes are the defaults, which docs/settings.md lists.
# The rest is what won on a CPU, as docs/measurements.md shows.
audio:
  sample_rate: 22050
  hop_length: 256
  fft_size: 1024
model:
  intonation: sampled
excitation:
  signal_types: [pulses, noise]
vocoder:
  envelope: {knots: 36}
discriminator:
  spectral: {magnitude: log}
loss:
  latent_mel: 45
schedule:
  warmup_steps: 200
  waveform_adversarial_start: 2000
  duration_adversarial_start: 4000
train:
  batch_size: 32
  max_steps: 500000
  keep_best: mcd
