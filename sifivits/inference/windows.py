"""Work on a long signal in windows, whose results fade into each other."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

# In frames. A window is about as long as the clips that voices are trained on.
CORE, MARGIN, FADE = 384, 64, 8


def in_windows(frames: int, compute: Callable[[slice], Tensor]) -> Iterator[Tensor]:
    """The parts, in order, of the whole result.

    `compute` gives that of some frames, with a whole number of steps for each on its last axis.
    """
    fading = None
    for start in range(0, frames, CORE):
        window = slice(max(start - MARGIN, 0), min(start + CORE + FADE + MARGIN, frames))
        result = compute(window)
        steps = result.shape[-1] // (window.stop - window.start)
        result = result[..., (start - window.start) * steps :]
        core = result[..., : CORE * steps].clone()
        if fading is not None:
            overlap = core[..., : fading.shape[-1]]
            rise = (torch.arange(overlap.shape[-1], device=core.device) + 0.5) / overlap.shape[-1]
            overlap.copy_(torch.lerp(fading, overlap, rise))
        fading = result[..., CORE * steps : (CORE + FADE) * steps]
        yield core
