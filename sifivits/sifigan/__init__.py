"""SiFi-GAN (Yoneyama, Wu and Toda, 2023): a source-filter vocoder that follows a given F0."""
