"""The two ways into the latent: from text, and from a spectrogram."""

from typing import NamedTuple

from torch import Tensor, nn

from sifivits.commons import Gaussian, gather_time
from sifivits.config.schema import AudioConfig, ModelConfig
from sifivits.mel_processing import LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_SPREAD, to_log_mel
from sifivits.modules.attention import RelativeSelfAttention, TransformerBlock
from sifivits.modules.layers import conv, zeroed
from sifivits.modules.wavenet import WaveNet

SPEAKER_BLOCK = 2


class EncodedText(NamedTuple):
    hidden: Tensor  # [B, channels, symbols or frames]
    prior: Gaussian
    mask: Tensor  # [B, 1, symbols or frames]

    def expand(self, symbol_of_frame: Tensor, frame_mask: Tensor) -> "EncodedText":
        """Repeat each symbol's states over its frames."""
        hidden, mean, log_scale = (
            gather_time(values, symbol_of_frame) * frame_mask
            for values in (self.hidden, *self.prior)
        )
        return EncodedText(hidden, Gaussian(mean, log_scale), frame_mask)


class TextEncoder(nn.Module):
    def __init__(self, config: ModelConfig, symbols: int) -> None:
        super().__init__()
        text = config.text_encoder
        self.embedding = nn.Embedding(symbols, text.channels)
        nn.init.normal_(self.embedding.weight, std=text.channels**-0.5)
        self.speaker = zeroed(conv(config.speaker_channels, text.channels))
        self.blocks = nn.ModuleList(
            TransformerBlock(
                RelativeSelfAttention(text.channels, text.heads, text.window, text.dropout),
                channels=text.channels,
                feed_forward_channels=text.feed_forward_channels,
                kernel_size=text.kernel_size,
                dropout=text.dropout,
            )
            for _ in range(text.layers)
        )
        self.output = conv(text.channels, 2 * config.latent_channels)

    def forward(self, symbols: Tensor, mask: Tensor, speaker: Tensor) -> EncodedText:
        """`symbols` [B, symbols], `mask` [B, 1, symbols], `speaker` [B, speaker channels, 1]."""
        hidden = self.embedding(symbols).transpose(1, 2) * self.embedding.embedding_dim**0.5
        for index, block in enumerate(self.blocks):
            if index == min(SPEAKER_BLOCK, len(self.blocks) - 1):
                hidden = hidden + self.speaker(speaker)
            hidden = block(hidden, mask)
        return EncodedText(hidden, _gaussian(self.output(hidden), mask), mask)


class PosteriorEncoder(nn.Module):
    def __init__(self, config: ModelConfig, audio: AudioConfig) -> None:
        super().__init__()
        posterior = config.posterior
        self.audio = audio
        self.reads_mel = posterior.input == "mel"
        bands = audio.mel_bands if self.reads_mel else audio.fft_size // 2 + 1
        self.input = conv(bands, posterior.channels)
        self.wavenet = WaveNet(
            channels=posterior.channels,
            layers=posterior.layers,
            kernel_size=posterior.kernel_size,
            speaker_channels=config.speaker_channels,
        )
        self.output = conv(posterior.channels, 2 * config.latent_channels)

    def forward(self, magnitude: Tensor, mask: Tensor, speaker: Tensor) -> Gaussian:
        """`magnitude` [B, bins, frames], `mask` [B, 1, frames], `speaker` [B, channels, 1]."""
        features = to_log_mel(magnitude, self.audio) if self.reads_mel else magnitude.log()
        hidden = self.input((features - LOG_MAGNITUDE_MEAN) / LOG_MAGNITUDE_SPREAD)
        return _gaussian(self.output(self.wavenet(hidden, mask, speaker)), mask)


def _gaussian(statistics: Tensor, mask: Tensor) -> Gaussian:
    return Gaussian(*(statistics.float() * mask).chunk(2, dim=1))
