"""Finding where clips were cut from a recording, also after resampling, a gain or a lossy codec.

Windows of each clip slide along the recording. They are compared by the normalised
cross-correlation of how the levels of some bands change. Another take of the same sentence has
another timing, and so correlates far less than a copy does.
"""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sifivits.audio.decoding import SpooledWave, stream_mono
from sifivits.audio.levels import Wave

RATE, HOP, FFT_SIZE = 8000, 128, 512
BAND_EDGES = np.geomspace(10, 220, 13).astype(int)  # in bins, from 160 Hz to 3.4 kHz
# A root, unlike a logarithm, turns a gain into a factor and gives the noise floor little weight.
ROOT = 0.15
WINDOW = 80  # frames, which is 1.3 s
CHUNK = 4096  # frames that are searched at once
# On real speech, MP3 copies reached at least 0.88, and other takes of a sentence at most 0.65.
MIN_CORRELATION = 0.8


class ClipFinder:
    def __init__(self, clips: Iterable[Wave], sample_rate: int) -> None:
        windows, self._extents = [], []  # for each window, its clip's ends in frames from its start
        for clip in clips:
            changes = _level_changes(soxr.resample(clip, sample_rate, RATE))
            last = max(0, len(changes) - WINDOW)
            for start in np.linspace(0, last, math.ceil(last / WINDOW) + 1).astype(int).tolist():
                windows.append(changes[start : start + WINDOW])
                self._extents.append((-start, len(clip) / sample_rate * RATE / HOP - start))
        # A clip that is shorter than a window is compared only over its own length.
        self._masks = np.array([np.arange(WINDOW) < len(x) for x in windows], np.float32)
        padded = np.array([np.pad(x, ((0, WINDOW - len(x)), (0, 0))).T.ravel() for x in windows])
        self._windows = padded / (np.linalg.norm(padded, axis=1, keepdims=True) + 1e-9)

    def find(self, path: Path) -> list[tuple[float, float]]:
        """The start and end, in seconds, of every place in the file that holds one of the clips."""
        wave, found = SpooledWave(stream_mono(path, RATE)), set()
        for first in range(0, wave.samples // HOP, CHUNK):
            changes = _level_changes(wave.read(first * HOP, (first + CHUNK + 2 * WINDOW) * HOP))
            for frame, window in np.argwhere(self._correlations(changes) > MIN_CORRELATION):
                start, end = (first + frame + np.array(self._extents[window])) * HOP / RATE
                found.add((float(start), float(end)))
        return sorted(found)

    def _correlations(self, changes: NDArray[np.float32]) -> NDArray[np.float32]:
        """[frames, bands] -> [at most CHUNK frames, windows]."""
        changes = np.pad(changes, ((0, WINDOW), (0, 0)))
        places = sliding_window_view(changes, WINDOW, axis=0)[:CHUNK]
        energies = sliding_window_view(np.square(changes).sum(axis=1), WINDOW)[:CHUNK]
        norms = np.sqrt(np.ascontiguousarray(energies) @ self._masks.T)
        return places.reshape(len(places), -1) @ self._windows.T / (norms + 1e-9)


def _level_changes(wave: Wave) -> NDArray[np.float32]:
    """[samples] -> [frames, bands]."""
    padded = np.pad(wave, (0, max(0, FFT_SIZE + 2 * HOP - len(wave))))
    frames = sliding_window_view(padded, FFT_SIZE)[::HOP] * np.hanning(FFT_SIZE)
    power = np.add.reduceat(np.square(np.abs(np.fft.rfft(frames))), BAND_EDGES, axis=1)[:, :-1]
    levels = (power**ROOT).astype(np.float32)
    return levels[2:] - levels[:-2]
