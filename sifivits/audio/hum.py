"""Removing mains hum and buzz, which an F0 tracker would take for a voice.

Each harmonic of the mains is demodulated. A steady tone then stands still, while speech and noise
turn. The tone is estimated mostly from the frames in which nothing covers it, and is subtracted.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sifivits.audio.levels import Wave, block_power

MAINS_HZ, MAINS_TOLERANCE_HZ = (50, 60), 0.6
SEARCHED_HARMONICS, TOP_HZ = 24, 5000
WINDOW_SECONDS, HOP_SECONDS = 0.1, 0.025  # the window holds whole periods of both frequencies
DRIFT_SECONDS = 0.7  # over this time, a harmonic's level and phase may change
MIN_STEADY_SECONDS, MIN_STEADY_SHARE = 0.4, 0.15
STEADY_ERROR, PRESENT_ERROR = 0.1, 0.5  # the power of what else a frame has, against the tone's
# Against the loud frames. A fainter hum does no harm, and a louder tone is the voice itself.
MIN_DB, MAX_DB, NO_HUM_DB = -55, -8, -120.0
CHUNK_SECONDS = 10

Phasors = NDArray[np.complex128]  # [frames, harmonics]


class WithoutHum(NamedTuple):
    wave: Wave
    hum_db: float  # the level of what was removed, against the loud frames


def remove_hum(wave: Wave, rate: int) -> WithoutHum:
    """A wave without hum is returned as it is."""
    unchanged, hop = WithoutHum(wave, NO_HUM_DB), round(HOP_SECONDS * rate)
    if len(wave) < (MIN_STEADY_SECONDS + 2 * WINDOW_SECONDS) * rate:
        return unchanged
    power = block_power(wave, hop)
    loud = float(np.percentile(power, 95)) + 1e-20
    mains = _mains_frequency(wave, power.clip(min=1e-7 * loud), hop, rate)
    cycles = np.arange(1, min(TOP_HZ, rate / 2) // mains) * mains / rate  # in a sample
    centres, phasors = _demodulate(wave, cycles, hop, round(WINDOW_SECONDS * rate))
    tones = _steady_part(phasors)
    error = np.abs(phasors - tones) ** 2 / (np.abs(tones) ** 2 + 1e-30)
    needed = max(MIN_STEADY_SECONDS / HOP_SECONDS, MIN_STEADY_SHARE * len(error))
    # A held note is steady too, but it stops in the pauses.
    levels = np.median(np.abs(tones), axis=0)
    never_stops = np.percentile(np.abs(phasors), 10, axis=0) > levels / 4
    if not (never_stops & ((error < STEADY_ERROR).sum(0) >= needed)).any():
        return unchanged
    is_present = never_stops & ((error < PRESENT_ERROR).mean(0) >= MIN_STEADY_SHARE)
    hum_db = float(10 * np.log10(np.sum(levels[is_present] ** 2) / 2 / loud))
    if not MIN_DB < hum_db < MAX_DB:
        return unchanged
    samples, cleaned = np.arange(len(wave)), wave.copy()
    for index in np.flatnonzero(is_present):
        carrier = np.exp(2j * np.pi * cycles[index] * samples)
        cleaned -= (np.interp(samples, centres, tones[:, index]) * carrier).real
    return WithoutHum(cleaned, hum_db)


def stream_without_hum(blocks: Iterable[Wave], rate: int) -> Iterator[Wave]:
    """The same for audio of any length."""
    held, samples, size = [], 0, CHUNK_SECONDS * rate
    for block in blocks:
        held.append(block)
        samples += len(block)
        while samples >= 2 * size:  # so that the last chunk is long enough, too
            wave = held[0] if len(held) == 1 else np.concatenate(held)
            yield remove_hum(wave[:size], rate).wave
            held, samples = [wave[size:]], samples - size
    if held:
        yield remove_hum(np.concatenate(held), rate).wave


def _mains_frequency(wave: Wave, power: Wave, hop: int, rate: int) -> float:
    """The frequency whose harmonics stand out most, when the quiet blocks weigh most."""
    from scipy import fft, ndimage  # imported late, because loader workers do not need it

    weights = 1 / ndimage.maximum_filter1d(power, 3)
    weighted = wave * np.interp(np.arange(len(wave)) / hop - 0.5, np.arange(len(power)), weights)
    size = fft.next_fast_len(4 * len(wave), real=True)
    spectrum = np.abs(fft.rfft(weighted.astype(np.float32), size))
    offsets = np.arange(-MAINS_TOLERANCE_HZ, MAINS_TOLERANCE_HZ, rate / size / SEARCHED_HARMONICS)
    candidates = np.add.outer(MAINS_HZ, offsets).ravel()
    bins = np.outer(candidates, np.arange(1, SEARCHED_HARMONICS + 1)) * size / rate
    return float(candidates[spectrum[bins.round().astype(int)].sum(1).argmax()])


def _demodulate(
    wave: Wave, cycles: NDArray[np.float64], hop: int, size: int
) -> tuple[NDArray[np.floating], Phasors]:
    """Return each frame's middle in samples, and the complex amplitude at each frequency."""
    frames, window = sliding_window_view(wave, size)[::hop], np.hanning(size)
    kernels = np.exp(-2j * np.pi * np.outer(np.arange(size), cycles)) * window[:, None]
    starts = np.arange(len(frames)) * hop
    turns = np.exp(-2j * np.pi * np.outer(starts, cycles))
    return starts + size / 2, frames @ kernels * turns * 2 / window.sum()


def _steady_part(phasors: Phasors) -> Phasors:
    """A moving average, reweighted so that the frames with other sounds hardly count."""
    from scipy import ndimage

    times = np.arange(len(phasors)) * HOP_SECONDS
    nearness = np.exp(-np.abs(times[:, None] - times) / DRIFT_SECONDS)
    tones, least = np.zeros_like(phasors), 1e-3 * np.percentile(np.abs(phasors), 20, axis=0) ** 2
    for _ in range(3):
        other_sound = ndimage.uniform_filter1d(np.abs(phasors - tones) ** 2, 7, axis=0)
        weights = 1 / (other_sound.clip(min=0) + least + 1e-30)
        tones = nearness @ (weights * phasors) / (nearness @ weights)
    return tones
