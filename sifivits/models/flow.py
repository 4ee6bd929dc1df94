"""The normalising flow between the vocoder's latent (z) and the space of the text prior (z_p)."""

import torch
from torch import Tensor, nn

from sifivits.batch import Pitch
from sifivits.config.schema import ModelConfig
from sifivits.models.pitch import to_octaves
from sifivits.modules.attention import SelfAttention, TransformerBlock
from sifivits.modules.channels_last import conv
from sifivits.modules.layers import zero_init
from sifivits.modules.wavenet import WaveNet


class Flow(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(ShiftCoupling(config) for _ in range(config.flow.couplings))

    def forward(self, latent: Tensor, mask: Tensor, speaker: Tensor, pitch: Pitch) -> Tensor:
        """Map the latent z [B, latent, frames] to z_p."""
        features = _pitch_features(pitch)
        for coupling in self.couplings:
            latent = coupling(latent, mask, speaker, features, sign=1).flip(1)
        return latent

    def inverse(self, prior_latent: Tensor, mask: Tensor, speaker: Tensor, pitch: Pitch) -> Tensor:
        features = _pitch_features(pitch)
        for coupling in reversed(self.couplings):
            prior_latent = coupling(prior_latent.flip(1), mask, speaker, features, sign=-1)
        return prior_latent


class ShiftCoupling(nn.Module):
    """Shifts half of the channels by a function of the other half, which preserves volume."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        flow, half = config.flow, config.latent_channels // 2
        self.input = conv(half, flow.channels)
        self.pitch = zero_init(conv(2, flow.channels)) if flow.pitch_conditioning else None
        self.transformer = TransformerBlock(
            SelfAttention(flow.channels, flow.heads),
            channels=flow.channels,
            feed_forward_channels=flow.channels,
            kernel_size=3,
        )
        self.transformer_gain = nn.Parameter(torch.zeros(flow.channels, 1))
        self.wavenet = WaveNet(
            channels=flow.channels,
            layers=flow.layers,
            kernel_size=flow.kernel_size,
            speaker_channels=config.speaker_channels,
        )
        self.shift = zero_init(conv(flow.channels, half))

    def forward(
        self, latent: Tensor, mask: Tensor, speaker: Tensor, pitch: Tensor, *, sign: int
    ) -> Tensor:
        """`latent` is [B, latent, T] and `pitch` is [B, 2, T]. `sign=-1` inverts `sign=1`."""
        fixed, moving = latent.chunk(2, dim=1)
        hidden = self.input(fixed)
        if self.pitch is not None:
            hidden = hidden + self.pitch(pitch)
        hidden = hidden + self.transformer_gain * self.transformer(hidden, mask)
        shift = self.shift(self.wavenet(hidden, mask, speaker))
        return torch.cat([fixed, moving + sign * shift * mask], dim=1)


def _pitch_features(pitch: Pitch) -> Tensor:
    """Return log F0 and voicing as [B, 2, frames]."""
    return torch.stack([to_octaves(pitch.f0), pitch.voiced.float()], dim=1)
