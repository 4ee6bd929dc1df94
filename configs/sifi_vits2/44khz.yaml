# What `44khz` means with `model.architecture: sifi_vits2`. It applies on top of 22khz.yaml in this folder.
audio:
  sample_rate: 44100
  hop_length: 512
  fft_size: 2048
  mel_bands: 128
  f0_max: 1100
model:
  latent_channels: 96
  text_encoder: {channels: 256}
  posterior: {channels: 256}
  flow: {channels: 256}
  pitch_predictor: {channels: 128}
excitation:
  dense_factors: [0.5, 1, 4, 8, 16]
vocoder:
  channels: 512
  source_channels: 512
  upsample_scales: [8, 8, 2, 2, 2]
  source_dilations: [[1], [1, 2], [1, 2, 4], [1, 2, 4, 8], [1, 2, 4, 8, 16]]
  filter_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
discriminator:
  spectral: {fft_sizes: [512, 1024, 2048, 4096]}
  period: {periods: [2, 3, 5, 7, 11, 17, 23, 37]}
