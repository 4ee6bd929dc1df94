"""Drawing spectrograms, waveforms and F0, for TensorBoard, the report and the web page."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from sifivits.audio.io import Wave

WINDOW_SECONDS = 0.04  # long enough to show the harmonics of a low voice
CLOSE_UP_SECONDS = 0.03  # a few pitch periods
MAX_COLUMNS = 1000
MEL_CORNER_HZ = 700
TICKS = {"log": [50 * 2**octave for octave in range(9)], "mel": [250 * 2**n for n in range(7)]}


def draw_spectrogram(
    axes: Axes, wave: Wave, sample_rate: int, scale: Literal["linear", "log", "mel"] = "linear"
) -> None:
    """The axes are in seconds and Hz. The colours are fixed, so that two plots can be compared."""
    import scipy.signal  # only here, because importing it takes a second

    size = round(WINDOW_SECONDS * sample_rate)
    padded = np.pad(wave, size)
    hop = min(max(size // 8, len(padded) // MAX_COLUMNS), size)
    hz, times, power = scipy.signal.spectrogram(
        padded, sample_rate, "hann", size, size - hop, 2 * size, scaling="spectrum"
    )
    time_edges = np.linspace(times[0], times[-1], len(times) + 1) - WINDOW_SECONDS
    decibels = 10 * np.log10(power[1:] + 1e-14)
    axes.pcolorfast(time_edges, hz + hz[1] / 2, decibels, cmap="magma", vmin=-100, vmax=-15)
    if scale == "mel":
        axes.set_yscale("function", functions=(_to_mel, _from_mel))
    else:
        axes.set_yscale(scale)
    if ticks := [tick for tick in TICKS.get(scale, []) if tick < sample_rate / 2]:
        axes.set_yticks(ticks, [str(tick) for tick in ticks])
        axes.minorticks_off()
    axes.set(xlim=(0, max(len(wave), 1) / sample_rate), ylim=(40, sample_rate / 2), ylabel="Hz")


def draw_close_up(axes: Axes, wave: Wave, sample_rate: int, seconds: float) -> None:
    """Draw the waveform around `seconds`. Buzz shows as a spike in every pitch period."""
    start = max(0, round((seconds - CLOSE_UP_SECONDS / 2) * sample_rate))
    samples = wave[start : start + round(CLOSE_UP_SECONDS * sample_rate)]
    axes.plot(1000 * np.arange(len(samples)) / sample_rate, samples, linewidth=0.5)
    axes.set(xlabel="ms", xlim=(0, 1000 * CLOSE_UP_SECONDS))


def draw_f0(axes: Axes, f0: Wave, frame_seconds: float, *style: str, **options: Any) -> None:
    """Draw `f0` [frames] in Hz, with gaps where it is 0."""
    seconds = (np.arange(len(f0)) + 0.5) * frame_seconds
    axes.plot(seconds, np.where(f0 > 0, f0, np.nan), *style, **options)


def _to_mel(hz: Any) -> Any:
    return np.log1p(np.maximum(hz, 0) / MEL_CORNER_HZ)


def _from_mel(mel: Any) -> Any:
    return MEL_CORNER_HZ * np.expm1(mel)
