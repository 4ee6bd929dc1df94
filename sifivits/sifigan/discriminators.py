"""The waveform discriminator: UnivNet's spectral ones, and HiFi-GAN's period ones."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from sifivits.commons import mirror_ends
from sifivits.config.schema import (
    DiscriminatorConfig,
    PeriodDiscriminatorConfig,
    SpectralDiscriminatorConfig,
)
from sifivits.mel_processing import LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_SPREAD, stft_magnitude

LOG_FLOOR = 1e-2  # keeps the spectrum's random nulls from ruling the gradient


class Judgement(NamedTuple):
    score: Tensor  # [B, 1, ...], 1 for real and 0 for generated
    features: list[Tensor]  # each hidden layer's output, [B, C, ...]


class WaveformDiscriminator(nn.Module):
    def __init__(self, config: DiscriminatorConfig) -> None:
        super().__init__()
        self.judges = nn.ModuleDict()
        for fft_size, hop, window in config.spectral.resolutions():
            self.judges[f"fft_{fft_size}"] = SpectralDiscriminator(
                config.spectral, fft_size=fft_size, hop=hop, window=window
            )
        for period in config.period.periods:
            self.judges[f"period_{period}"] = PeriodDiscriminator(config.period, period)

    def forward(self, wave: Tensor, *, features: bool = True) -> dict[str, Judgement]:
        """[B, samples] -> each sub-discriminator's judgement, by name."""
        found = {name: judge(wave) for name, judge in self.judges.items()}
        # A compiled graph would keep a copy of each output, and a gradient for it.
        return found if features else {name: Judgement(x.score, []) for name, x in found.items()}


class SpectralDiscriminator(nn.Module):
    """Unpadded convolutions over the magnitudes [time, frequency] at one resolution."""

    def __init__(
        self, config: SpectralDiscriminatorConfig, *, fft_size: int, hop: int, window: int
    ) -> None:
        super().__init__()
        self.fft_size, self.hop, self.window = fft_size, hop, window
        self.reads_log = config.magnitude == "log"
        widths = [1, *[config.channels] * (len(config.kernel_sizes) - 1), 1]
        self.layers = nn.ModuleList(
            weight_norm(nn.Conv2d(widths[index], widths[index + 1], kernel, config.strides[index]))
            for index, kernel in enumerate(config.kernel_sizes)
        )

    def forward(self, wave: Tensor) -> Judgement:
        magnitude = stft_magnitude(wave, fft_size=self.fft_size, hop=self.hop, window=self.window)
        if self.reads_log:
            level = (magnitude + LOG_FLOOR).log()
            magnitude = (level - LOG_MAGNITUDE_MEAN) / LOG_MAGNITUDE_SPREAD - 1
        return _judge(self.layers, magnitude.transpose(1, 2)[:, None], slope=0.2)


class PeriodDiscriminator(nn.Module):
    """Convolutions over the wave folded into `period` columns, each judged alone."""

    def __init__(self, config: PeriodDiscriminatorConfig, period: int) -> None:
        super().__init__()
        self.period = period
        inner, last = config.kernel_sizes
        grown = (config.channels * 4**index for index in range(len(config.strides)))
        widths = [1, *(min(width, config.max_channels) for width in grown), 1]
        shapes = [*((inner, stride) for stride in config.strides), (last, 1)]
        self.layers = nn.ModuleList(
            weight_norm(nn.Conv2d(widths[i], widths[i + 1], (size, 1), (stride, 1), (size // 2, 0)))
            for i, (size, stride) in enumerate(shapes)
        )

    def forward(self, wave: Tensor) -> Judgement:
        padded = mirror_ends(wave[:, None], 0, -wave.shape[1] % self.period)
        return _judge(self.layers, padded.unflatten(2, (-1, self.period)), slope=0.1)


def _judge(layers: nn.ModuleList, hidden: Tensor, slope: float) -> Judgement:
    *inner, output = layers
    features = []
    for layer in inner:
        hidden = F.leaky_relu(layer(hidden), slope)
        features.append(hidden)
    return Judgement(output(hidden), features)
