"""The invertible map between the vocoder's latent and the space of the text's prior."""

import torch
from torch import Tensor, nn

from sifivits.batch import Pitch
from sifivits.config.schema import ModelConfig
from sifivits.models.pitch import to_octaves
from sifivits.modules.coupling import ShiftCoupling


class Flow(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(ShiftCoupling(config) for _ in range(config.flow.couplings))

    def forward(self, latent: Tensor, mask: Tensor, speaker: Tensor, pitch: Pitch) -> Tensor:
        """From the latent [B, latent, frames] to the prior's space."""
        features = _pitch_features(pitch)
        for coupling in self.couplings:
            latent = coupling(latent, mask, speaker, features, direction=1).flip(1)
        return latent

    def inverse(self, flowed: Tensor, mask: Tensor, speaker: Tensor, pitch: Pitch) -> Tensor:
        features = _pitch_features(pitch)
        for coupling in reversed(self.couplings):
            flowed = coupling(flowed.flip(1), mask, speaker, features, direction=-1)
        return flowed


def _pitch_features(pitch: Pitch) -> Tensor:
    """[B, 2, frames]."""
    return torch.stack([to_octaves(pitch.raw), pitch.voiced.float()], dim=1)
