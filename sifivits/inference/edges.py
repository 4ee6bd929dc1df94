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
    spare: int = 0  # samples of silence at the end, which fill the last frame


def placed(take: Take) -> Placed:
    # A blank is the way from one symbol to the next, so they meet in its middle.
    meetings = (take.durations.cumsum() - take.durations / 2)[1::2] * len(take.audio) / len(take.f0)
    return Placed(take.audio, take.f0, np.stack([meetings[:-1], meetings[1:]], axis=1))


def trimmed(whole: Placed, symbols: Sequence[str], rate: int, *, start: bool, end: bool) -> Placed:
    """Without the silence at those ends. Its first or last word reaches right to the cut."""
    if not (start or end):
        return whole
    first, last = np.flatnonzero([not is_pause(symbol) for symbol in symbols])[[0, -1]]
    edges, reach, block = whole.edges.copy(), RELEASE_SECONDS * rate, round(BLOCK_SECONDS * rate)
    left, right = _sounding(whole.audio, block, edges[first, 0] - reach, edges[last, 1] + reach)
    left, right = left if start else 0, right if end else len(whole.audio)
    audio = whole.audio[left:right].copy()
    fade = np.linspace(0, 1, min(len(audio), block // 2) + 2)[1:-1]
    if start:
        audio[: len(fade)] *= fade
        edges[: first + 1, 0] = edges[:first, 1] = left
    if end:
        audio[-len(fade) :] *= fade[::-1]
        edges[last:, 1] = edges[last + 1 :, 0] = right
    hop = len(whole.audio) // len(whole.f0)
    audio = np.pad(audio, (0, spare := -len(audio) % hop))
    f0 = np.append(whole.f0, np.float32(0))[round(left / hop) :][: len(audio) // hop]
    return Placed(audio, f0, edges.clip(left, right) - left, spare)


def _sounding(audio: NDArray[np.float32], block: int, low: float, high: float) -> tuple[int, int]:
    """The samples from the first block that is not silent to the last, between these limits."""
    starts = np.arange(0, len(audio), block)
    power = np.pad(audio, (0, -len(audio) % block), "edge").reshape(-1, block).var(axis=1)
    power *= (low <= starts) & (starts < high)
    found = starts[power >= power.max() * 10 ** (-SILENCE_DB / 10)]
    return int(found[0]), min(int(found[-1]) + block, len(audio))
