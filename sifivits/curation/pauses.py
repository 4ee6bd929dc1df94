"""Finding the pauses of a long recording, and cutting it without holding it in memory."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sifivits.audio.decoding import stream_mono
from sifivits.audio.levels import Wave, block_power

Interval = tuple[float, float]  # a start and an end, in seconds

RATE, FRAME_SECONDS = 16000, 0.01
MIN_PAUSE_SECONDS = 0.15  # the closure of a stop consonant is shorter
MIN_SPEECH_SECONDS = 0.05  # a click is shorter
FLOOR_SECONDS = 60  # the noise floor may change during a recording
ABOVE_FLOOR_DB, MAX_RANGE_DB, MIN_RANGE_DB = 6, 35, 10
WINDOW_SECONDS = 28  # Whisper hears 30 s at a time
MARGIN_SECONDS = 0.25


def frame_levels(path: Path) -> NDArray[np.float32]:
    """The level of each frame, in dB."""
    size, powers, rest = round(RATE * FRAME_SECONDS), [], np.zeros(0, np.float32)
    for block in stream_mono(path, RATE):
        if len(rest := np.concatenate([rest, block])) >= RATE:
            whole = len(rest) - len(rest) % size
            powers.append(block_power(rest[:whole], size))
            rest = rest[whole:]
    power = np.concatenate([*powers, block_power(np.append(rest, 0), size)])
    smoothed = np.convolve(np.pad(power, 1, mode="edge"), np.ones(3) / 3, "valid")
    return (10 * np.log10(smoothed + 1e-12)).astype(np.float32)


def speech_intervals(levels: NDArray[np.float32]) -> list[Interval]:
    """Energy-based voice activity detection (VAD), which is fast enough for hours of audio."""
    blocks = np.array_split(levels, max(1, round(len(levels) * FRAME_SECONDS / FLOOR_SECONDS)))
    is_loud = np.concatenate([block > _threshold(block) for block in blocks])
    edges = np.flatnonzero(np.diff(is_loud, prepend=False, append=False)) * FRAME_SECONDS
    intervals: list[Interval] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if intervals and start - intervals[-1][1] < MIN_PAUSE_SECONDS:
            start = intervals.pop()[0]
        intervals.append((start, end))
    return [(start, end) for start, end in intervals if end - start >= MIN_SPEECH_SECONDS]


def asr_windows(intervals: Sequence[Interval]) -> Iterator[Interval]:
    """Group the intervals into windows that an ASR model can hear. Each ends in a long pause."""
    first, limit = 0, WINDOW_SECONDS - 2 * MARGIN_SECONDS
    while first < len(intervals):
        start, last = intervals[first][0], first
        while last + 1 < len(intervals) and intervals[last + 1][1] - start <= limit:
            last += 1
        late = [i for i in range(first, last + 1) if intervals[i][1] - start > 0.7 * limit]
        if late and last + 1 < len(intervals):
            last = max(late, key=lambda index: intervals[index + 1][0] - intervals[index][1])
        start, end = with_margins(intervals, first, last)
        # Music, or speech without a pause, is cut into equal parts.
        cuts = np.linspace(start, end, math.ceil((end - start) / WINDOW_SECONDS) + 1).tolist()
        yield from itertools.pairwise(cuts)
        first = last + 1


def with_margins(intervals: Sequence[Interval], first: int, last: int) -> Interval:
    """The time of some consecutive intervals, with at most half of the pause on each side."""
    start, end = intervals[first][0], intervals[last][1]
    earliest = (intervals[first - 1][1] + start) / 2 if first else 0
    latest = (end + intervals[last + 1][0]) / 2 if last + 1 < len(intervals) else math.inf
    return max(start - MARGIN_SECONDS, earliest), min(end + MARGIN_SECONDS, latest)


def cut(path: Path, rate: int, intervals: Iterable[Interval]) -> Iterator[Wave]:
    """Yield the audio of each interval. The intervals must be in order."""
    blocks, held, position = stream_mono(path, rate), list[Wave](), 0
    for interval in intervals:
        start, end = (round(seconds * rate) for seconds in interval)
        while position < end and (block := next(blocks, None)) is not None:
            position += len(block)
            held = [*held, block] if position > start else []
        wave = np.concatenate([np.zeros(0, np.float32), *held])
        held, offset = [wave[max(0, len(wave) - position + start) :]], position - len(wave)
        yield wave[max(0, start - offset) : end - offset]


def _threshold(levels: NDArray[np.float32]) -> float:
    floor, top = np.percentile(levels, [3, 95])
    if top - floor < MIN_RANGE_DB:  # nearly all is noise, as when the reader takes a break
        floor, top = top, levels.max()
    return float(max(floor + ABOVE_FLOOR_DB, top - MAX_RANGE_DB))
