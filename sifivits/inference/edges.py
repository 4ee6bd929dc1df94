"""Where each symbol of a take lies, and cutting off the silence that a break replaces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.inference.engine import Take
from sifivits.text.sounds import is_pause

BLOCK_SECONDS = 0.004
SILENCE_DB = 35  # below the loudest block
RELEASE_SECONDS = 0.1  # how far a word may sound beyond its aligned ends


class Placed(NamedTuple):
    audio: NDArray[np.float32]  # [frames * hop]
    f0: NDArray[np.float32]  # [frames]
    edges: NDArray[np.float64]  # [symbols, 2], in samples
    silent: int  # samples at the end


def placed(
    take: Take, symbols: Sequence[str], rate: int, *, cut_start: bool, cut_end: bool
) -> Placed:
    """At an end whose silence is cut, the word reaches right to the cut."""
    hop, block = len(take.audio) // len(take.f0), round(BLOCK_SECONDS * rate)
    # A blank is the way from one symbol to the next, so they meet in its middle.
    meetings = (take.durations.cumsum() - take.durations / 2)[1::2] * hop
    edges, reach = np.stack([meetings[:-1], meetings[1:]], axis=1), RELEASE_SECONDS * rate
    first, last = np.flatnonzero([not is_pause(symbol) for symbol in symbols])[[0, -1]]
    onset, offset = _sounding(take.audio, block, edges[first, 0] - reach, edges[last, 1] + reach)
    left, right = onset if cut_start else 0, offset if cut_end else len(take.audio)

    audio = take.audio[left:right].copy()
    fade = np.linspace(0, 1, min(len(audio), block // 2) + 2)[1:-1]
    if cut_start:
        audio[: len(fade)] *= fade
        edges[: first + 1, 0] = edges[:first, 1] = left
    if cut_end:
        audio[-len(fade) :] *= fade[::-1]
        edges[last:, 1] = edges[last + 1 :, 0] = right
    audio = np.pad(audio, (0, -len(audio) % hop))
    f0 = np.append(take.f0, np.float32(0))[round(left / hop) :][: len(audio) // hop]
    return Placed(audio, f0, edges.clip(left, right) - left, left + len(audio) - offset)


def _sounding(audio: NDArray[np.float32], block: int, low: float, high: float) -> tuple[int, int]:
    """The samples from the first block that is not silent to the last, between these limits."""
    starts = np.arange(0, len(audio), block)
    power = np.pad(audio, (0, -len(audio) % block), "edge").reshape(-1, block).var(axis=1)
    power *= (low <= starts) & (starts < high)
    found = starts[~(power < power.max() * 10 ** (-SILENCE_DB / 10))]  # never none, even of NaN
    return int(found[0]), min(int(found[-1]) + block, len(audio))
