"""Slaney's mel filters, equal to librosa's.

librosa is kept out of the package: it caches compiled code on disk, and ranks that first import it
together can leave a cache that crashes every later run.
"""

import numpy as np
from numpy.typing import NDArray

KNEE_HZ, KNEE_MEL = 1000, 15  # the scale is linear below, and logarithmic above
LOG_STEP = np.log(6.4) / 27


def mel_filters(
    sample_rate: int, fft_size: int, bands: int, *, low: float = 0.0, high: float | None = None
) -> NDArray[np.float32]:
    """Triangles of equal area [bands, bins], between two frequencies in Hz."""
    mels = np.linspace(_to_mel(low), _to_mel(high or sample_rate / 2), bands + 2)
    above_knee = KNEE_HZ * np.exp(LOG_STEP * (mels - KNEE_MEL))
    edges = np.where(mels < KNEE_MEL, mels * KNEE_HZ / KNEE_MEL, above_knee)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    hz = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    triangles = np.minimum((hz - left) / (centre - left), (right - hz) / (right - centre))
    return (triangles.clip(min=0) * 2 / (right - left)).astype(np.float32)


def _to_mel(hz: float) -> float:
    return hz * KNEE_MEL / KNEE_HZ if hz < KNEE_HZ else KNEE_MEL + np.log(hz / KNEE_HZ) / LOG_STEP
