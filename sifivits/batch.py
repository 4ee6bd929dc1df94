"""The tensors that pass from the data to the networks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Pitch(NamedTuple):
    hz: Tensor  # [B, frames], continuous across unvoiced frames; 0 if a clip has no voiced one
    voiced: Tensor  # [B, frames], bool

    @property
    def raw(self) -> Tensor:
        """F0 [B, frames] that is 0 where unvoiced."""
        return self.hz * self.voiced


class Excitation(NamedTuple):
    signals: Tensor  # [B, signal types, samples]
    dilations: tuple[Tensor, ...]  # for each vocoder stage, [B, its length]


class Segment(NamedTuple):
    """The part of each clip that the vocoder is trained on."""

    starts: Tensor  # [B], in frames
    recorded: Tensor  # [B, samples]
    audio: Tensor  # [B, samples], the target: as recorded, or resynthesised at another pitch
    f0: Tensor  # [B, frames], 0 where unvoiced
    excitation: Excitation


class Batch(NamedTuple):
    symbols: Tensor  # [B, symbols]
    symbol_lengths: Tensor  # [B]
    speakers: Tensor  # [B]
    audio: Tensor  # [B, frames * hop]
    frame_lengths: Tensor  # [B]
    pitch: Pitch
    segment: Segment

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(_moved(part, device) for part in self))


def _moved(part: Any, device: torch.device) -> Any:
    if isinstance(part, Tensor):
        return part.to(device, non_blocking=True)
    items = [_moved(item, device) for item in part]
    return type(part)(*items) if hasattr(part, "_fields") else tuple(items)
