# 22.05 kHz, for a GPU. The sizes are the defaults, which docs/settings.md lists.
audio:
  sample_rate: 22050
  hop_length: 256
  fft_size: 1024
loss:
  latent_mel: 45
train:
  batch_size: 32
  max_steps: 500000
