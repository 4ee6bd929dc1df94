"""The flow's coupling layer."""

import torch
from torch import Tensor, nn

from sifivits.config.schema import ModelConfig
from sifivits.modules.attention import SelfAttention, TransformerBlock
from sifivits.modules.layers import conv, zeroed
from sifivits.modules.wavenet import WaveNet


class ShiftCoupling(nn.Module):
    """Shifts half of the channels by a function of the other half, which keeps volume."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        flow, half = config.flow, config.latent_channels // 2
        self.input = conv(half, flow.channels)
        self.pitch = zeroed(conv(2, flow.channels)) if flow.pitch_conditioning else None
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
        self.shift = zeroed(conv(flow.channels, half))

    def forward(
        self, latent: Tensor, mask: Tensor, speaker: Tensor, pitch: Tensor, *, direction: int
    ) -> Tensor:
        """`latent` [B, latent, T] and `pitch` [B, 2, T]. A `direction` of -1 undoes that of 1."""
        fixed, moving = latent.chunk(2, dim=1)
        hidden = self.input(fixed)
        if self.pitch is not None:
            hidden = hidden + self.pitch(pitch)
        hidden = hidden + self.transformer_gain * self.transformer(hidden, mask)
        shift = self.shift(self.wavenet(hidden, mask, speaker))
        return torch.cat([fixed, moving + direction * shift * mask], dim=1)
