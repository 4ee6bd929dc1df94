# 44.1 kHz, for a GPU. It has the frames and the networks of 22khz, and one more vocoder stage.
base: 22khz
audio:
  sample_rate: 44100
  hop_length: 512
  fft_size: 2048
  mel_bands: 128
  f0_max: 1100
excitation:
  dense_factors: [1, 4, 8, 16]
vocoder:
  upsample_scales: [8, 8, 4, 2]
  source_dilations: [[1], [1], [1], [1]]
  envelope: {knots: 80}  # as far apart as 64 at 22.05 kHz
loss:
  extra_mel_fft_sizes: [512, 4096]
discriminator:
  spectral: {fft_sizes: [512, 1024, 2048]}
