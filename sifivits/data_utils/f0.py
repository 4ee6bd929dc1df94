"""F0 tracking, with WORLD or SwiftF0."""

import functools
import importlib
import importlib.metadata
import sys
import types
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from sifivits.config.schema import AudioConfig, Tracker
from sifivits.utils.errors import UserError
from sifivits.utils.extras import from_extra

SEARCH_RATE = 8000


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


def track_f0(
    wave: NDArray[np.float32], audio: AudioConfig, tracker: Tracker | None = "dio_full"
) -> NDArray[np.float32]:
    """F0 in Hz at the middle of each frame, 0 where unvoiced."""
    frames = len(wave) // audio.hop_length
    if tracker == "swiftf0":
        return _track_by_swiftf0(wave, audio, frames)
    # WORLD's frames start at sample 0 and their count is sometimes one off, so pad and then cut.
    samples = np.pad(wave[audio.hop_length // 2 :], (0, audio.hop_length)).astype(np.float64)
    rate = audio.sample_rate
    limits = {"f0_floor": audio.f0_min, "f0_ceil": audio.f0_max}
    period = 1000 * audio.hop_length / rate
    if tracker == "harvest":
        f0, _ = pyworld.harvest(samples, rate, frame_period=period, **limits)
        return f0[:frames].astype(np.float32)
    # DIO looks only at the lowest harmonic, so the upper band just costs time.
    low_rate = min(rate, max(SEARCH_RATE, round(4 * audio.f0_max))) if tracker == "dio" else rate
    searched = samples if low_rate == rate else soxr.resample(samples, rate, low_rate)
    rough, times = pyworld.dio(searched, low_rate, frame_period=period, **limits)
    return pyworld.stonemask(samples, rough, times, rate)[:frames].astype(np.float32)


def check_tracker(tracker: Tracker | None, audio: AudioConfig) -> None:
    """A missing extra, or limits outside its range, should show before any clip is read."""
    if tracker == "swiftf0":
        try:
            track_f0(np.zeros(audio.sample_rate // 10, np.float32), audio, tracker)
        except ValueError as error:
            raise UserError(
                f"audio.f0_min and audio.f0_max do not suit swiftf0: {error}."
            ) from error


def _track_by_swiftf0(
    wave: NDArray[np.float32], audio: AudioConfig, frames: int
) -> NDArray[np.float32]:
    """It has frames of its own, of 16 ms, between whose voiced ones ours are interpolated."""
    found = _swiftf0().detect(wave, audio.sample_rate, audio.f0_min, audio.f0_max)
    times = (np.arange(frames) + 0.5) * audio.hop_length / audio.sample_rate
    if not (voiced := found.confidence >= 0.5).any():
        return np.zeros(frames, np.float32)
    hz = np.interp(times, found.timestamps[voiced], found.pitch_hz[voiced])
    return (hz * (np.interp(times, found.timestamps, found.confidence) >= 0.5)).astype(np.float32)


@functools.cache
def _swiftf0() -> Any:
    return from_extra("swift_f0", "swiftf0").SwiftF0(threads=1)  # clips run side by side


def continuous_f0(f0: NDArray[np.float32]) -> NDArray[np.float32]:
    """Interpolate in Hz across unvoiced frames, flat at both ends. With no voiced frame, zeros."""
    voiced = np.flatnonzero(f0)
    if not len(voiced):
        return f0
    return np.interp(np.arange(len(f0)), voiced, f0[voiced]).astype(np.float32)
