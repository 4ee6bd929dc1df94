"""Wide 1-D convolutions, in the forms that a CPU runs faster than a plain Conv1d.

With five taps, Winograd's minimal filtering F(4, 5) needs 8 products for 4 outputs instead of 20
(Lavin and Gray, 2016).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

MIN_WIDTH = 256  # a narrower layer spends more on copies than it saves
TILE, TAPS = 4, 5
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # small, to keep rounding errors low; the eighth is infinity


def _evaluation(terms: int) -> np.ndarray:
    """The matrix [8, terms] that evaluates a polynomial at each point."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


INPUT_TRANSFORM, KERNEL_TRANSFORM, OUTPUT_TRANSFORM = (
    torch.tensor(matrix, dtype=torch.float32).contiguous()
    for matrix in (np.linalg.inv(_evaluation(2 * TILE)).T, _evaluation(TAPS), _evaluation(TILE).T)
)


def is_faster(hidden: Tensor, *, width: int) -> bool:
    """Whether a network whose widest layer has `width` outputs should use `convolve`."""
    return hidden.device.type == "cpu" and width >= MIN_WIDTH


def uses_winograd(layer: Any) -> bool:
    """In bf16, the transforms would lose too much precision."""
    fits = (layer.kernel_size[0], layer.stride[0]) == (TAPS, 1)
    return fits and not torch.is_autocast_enabled("cpu")


def convolve(layer: Any, hidden: Tensor) -> Tensor:
    """Apply `layer` along the time of `hidden`: [B, T, C] -> [B, T / stride, outputs].

    It is a Conv1d, or a Conv2d with one column, that has no dilation and pads by half its kernel.
    """
    size, stride, weight = layer.kernel_size[0], layer.stride[0], layer.weight.flatten(2)
    if uses_winograd(layer):
        return _winograd(hidden, weight) + layer.bias
    if torch.is_autocast_enabled("cpu"):
        # In bf16, oneDNN is faster still, if it gets one channels-last image with a row per clip.
        image = hidden[None].permute(0, 3, 1, 2)
        output = F.conv2d(image, weight[:, :, None], layer.bias, (1, stride), (0, size // 2))
        return output.permute(0, 2, 3, 1).squeeze(0)
    windows = F.pad(hidden, (0, 0, size // 2, size // 2)).unfold(1, size, stride)
    return F.linear(windows.flatten(2), weight.flatten(1), layer.bias)


def _winograd(hidden: Tensor, weight: Tensor) -> Tensor:
    clips, length, channels = hidden.shape
    tiles = -(-length // TILE)
    padded = F.pad(hidden, (0, 0, TAPS // 2, TAPS // 2 + tiles * TILE - length))
    blocks = padded.unflatten(1, (-1, TILE)).permute(2, 0, 1, 3)  # [4, B, tiles + 1, C]
    windows = torch.cat([blocks[:, :, :-1], blocks[:, :, 1:]])
    inputs = (INPUT_TRANSFORM @ windows.flatten(1)).view(2 * TILE, -1, channels)
    kernels = (KERNEL_TRANSFORM @ weight.flatten(0, 1).T).view(2 * TILE, -1, channels)
    outputs = OUTPUT_TRANSFORM @ (inputs @ kernels.mT).flatten(1)
    return outputs.view(TILE, clips, tiles, -1).permute(1, 2, 0, 3).flatten(1, 2)[:, :length]
