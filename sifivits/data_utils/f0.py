"""F0 tracking with WORLD."""

import importlib
import importlib.metadata
import sys
import types

import numpy as np
from numpy.typing import NDArray

from sifivits.config.schema import AudioConfig


def _import_pyworld() -> types.ModuleType:
    """pyworld 0.3.5 asks `pkg_resources`, which setuptools has dropped, for its own version."""
    stand_in = types.ModuleType("pkg_resources")
    vars(stand_in)["get_distribution"] = importlib.metadata.distribution
    lent = sys.modules.setdefault("pkg_resources", stand_in) is stand_in
    try:
        return importlib.import_module("pyworld")
    finally:
        if lent:
            del sys.modules["pkg_resources"]


pyworld = _import_pyworld()


def track_f0(wave: NDArray[np.float32], audio: AudioConfig) -> NDArray[np.float32]:
    """F0 in Hz at the middle of each frame, 0 where unvoiced, by DIO and StoneMask."""
    frames = len(wave) // audio.hop_length
    # WORLD's frames start at sample 0 and their count is sometimes one off, so pad and then cut.
    samples = np.pad(wave[audio.hop_length // 2 :], (0, audio.hop_length)).astype(np.float64)
    rough, times = pyworld.dio(
        samples,
        audio.sample_rate,
        f0_floor=audio.f0_min,
        f0_ceil=audio.f0_max,
        frame_period=1000 * audio.hop_length / audio.sample_rate,
    )
    return pyworld.stonemask(samples, rough, times, audio.sample_rate)[:frames].astype(np.float32)


def continuous_f0(f0: NDArray[np.float32]) -> NDArray[np.float32]:
    """Interpolate in Hz across unvoiced frames, flat at both ends. With no voiced frame, zeros."""
    voiced = np.flatnonzero(f0)
    if not len(voiced):
        return f0
    return np.interp(np.arange(len(f0)), voiced, f0[voiced]).astype(np.float32)
