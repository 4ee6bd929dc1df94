"""The two ways into the latent: from text, and from a spectrogram."""

from typing import NamedTuple

from torch import Tensor, nn

from sifivits.batch import Script
from sifivits.commons import Gaussian, gather_time
from sifivits.config.schema import AudioConfig, ModelConfig
from sifivits.mel_processing import LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_SPREAD, to_log_mel
from sifivits.modules.attention import RelativeSelfAttention, TransformerBlock
from sifivits.modules.layers import conv, zeroed
from sifivits.modules.wavenet import WaveNet
from sifivits.text.sounds import TONES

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
        # These start as no-ops, so that they can be added to a base that lacks them.
        languages, context = len(config.languages or ()), config.context_channels
        self.tones = _zero_table(TONES, text.channels, none=0) if config.tones else None
        self.languages = _zero_table(languages, text.channels) if languages > 1 else None
        self.context = zeroed(conv(context, text.channels)) if context else None

    def forward(self, script: Script, mask: Tensor, speaker: Tensor) -> EncodedText:
        """`mask` [B, 1, symbols], `speaker` [B, speaker channels, 1]."""
        embedded = self.embedding(script.symbols)
        if self.tones is not None:
            embedded = embedded + self.tones(script.tones)
        if self.languages is not None:
            embedded = embedded + self.languages(script.languages)[:, None]
        hidden = embedded.transpose(1, 2) * self.embedding.embedding_dim**0.5
        if self.context is not None:
            hidden = hidden + self.context(script.context.transpose(1, 2).float())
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


def _zero_table(rows: int, channels: int, none: int | None = None) -> nn.Embedding:
    """The row `none` stays zero."""
    table = nn.Embedding(rows, channels, padding_idx=none)
    nn.init.zeros_(table.weight)
    return table


def _gaussian(statistics: Tensor, mask: Tensor) -> Gaussian:
    return Gaussian(*(statistics.float() * mask).chunk(2, dim=1))
