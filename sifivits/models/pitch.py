"""Frame-level F0 and voicing from text."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sifivits.batch import Pitch
from sifivits.commons import full_precision
from sifivits.config.schema import ModelConfig
from sifivits.modules.layers import ConvStack, conv, zeroed

REFERENCE_HZ = 200.0


def to_octaves(hz: Tensor) -> Tensor:
    """Octaves above the reference. An F0 of 0 maps to 0."""
    return (torch.where(hz > 0, hz, REFERENCE_HZ) / REFERENCE_HZ).log2()


class PitchPrediction(NamedTuple):
    octaves: Tensor  # [B, 1, frames]
    voicing_logit: Tensor  # [B, 1, frames]

    def pitch(self, semitones: float = 0.0) -> Pitch:
        hz = REFERENCE_HZ * (self.octaves[:, 0] + semitones / 12).exp2()
        return Pitch(hz, self.voicing_logit[:, 0] > 0)


class PitchPredictor(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels = config.pitch_predictor.channels
        self.text = conv(config.text_encoder.channels, channels)
        self.speaker = conv(config.speaker_channels, channels)
        self.stack = ConvStack(config.pitch_predictor, widening=True)
        self.output = zeroed(conv(channels, 2))

    def forward(self, text: Tensor, mask: Tensor, speaker: Tensor) -> PitchPrediction:
        """`text` [B, channels, frames]. The inputs are detached, so the loss trains only this."""
        hidden = self.stack(self.text(text.detach()) + self.speaker(speaker.detach()), mask)
        with full_precision(hidden):
            return PitchPrediction(*(self.output(hidden.float()) * mask).chunk(2, dim=1))
