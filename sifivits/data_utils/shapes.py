"""Padded shapes. Kernels are planned, and CUDA graphs are recorded, for each new shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_PADDING_STEP, LENGTHS_PER_OCTAVE = 8, 32
MAX_FIXED_SHAPES = 12  # each one adds seconds to the start, and its graphs keep some memory


class Shape(NamedTuple):
    frames: int
    symbols: int


def padded_length(length: int) -> int:
    step = max(MIN_PADDING_STEP, 2 ** (length.bit_length() - 1) // LENGTHS_PER_OCTAVE)
    return length + -length % step


def choose_shapes(
    frames: NDArray[np.int64],
    symbols: NDArray[np.int64],
    batches: Sequence[NDArray[np.intp]],
    count: int = MAX_FIXED_SHAPES,
) -> tuple[Shape, ...]:
    """Choose the `count` shapes that pad these `batches` of clips least, by dynamic programming."""
    needed = np.repeat([frames[batch].max() for batch in batches], list(map(len, batches)))
    lengths, clips = np.unique(needed + -needed % MIN_PADDING_STEP, return_counts=True)
    before = np.append(0, clips.cumsum())
    # costs[i, j] is the total size of the clips of lengths[i : j + 1], when padded to lengths[j].
    costs = (before[1:] - before[:-1, None]) * lengths.astype(float)
    costs[np.tril_indices(len(lengths), -1)] = np.inf
    totals, starts = np.append(0, np.full(len(lengths), np.inf)), []
    for _ in range(min(count, len(lengths))):
        candidates = totals[:-1, None] + costs
        starts.append(candidates.argmin(0))
        totals = np.append(np.inf, candidates.min(0))
    shapes, end = list[Shape](), len(lengths)
    for start in reversed(starts):
        length = int(lengths[end - 1])
        shapes.insert(0, Shape(length, padded_length(int(symbols[frames <= length].max()))))
        end = start[end - 1]
    return tuple(shapes)
