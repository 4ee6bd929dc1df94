"""What happens to the vocoder's samples: formants, volume, trimming, resampling and loudness."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from sifivits.audio.decoding import SILENT_PEAK
from sifivits.audio.f0 import continuous_f0
from sifivits.audio.levels import block_power, limit_peaks, loudness_gain
from sifivits.inference.backends.base import SynthesisResult
from sifivits.inference.speech import Speech
from sifivits.text.frontends.base import is_pause
from sifivits.text.symbols import interpolate_for_blanks, to_slot_durations

log = logging.getLogger(__name__)

BLOCK_SECONDS = 0.004
SILENCE_DB = 35  # below the loudest block
RELEASE_SECONDS = 0.1  # how far a word may sound beyond its aligned start and end
MAX_SHORTFALL = 0.5  # LU
LIMITER_PASSES = 4  # the limiter lowers the loudness, so the gain is corrected a few times


class TrimmedAudio(NamedTuple):
    audio: NDArray[np.float32]  # [frames * hop]
    f0: NDArray[np.float32]  # [frames]
    boundaries: NDArray[np.float64]  # [symbols, 2], in samples
    trailing_silence: int  # in samples


def formant_ratio(semitones: float) -> float:
    """Return the ratio r by which resampling moves the formants.

    The voice speaks at 1/r of the pitch and of the speed, and the result is played r times as
    fast. That sounds better than warping the vocoder's spectral envelope.
    """
    return 2 ** (semitones / 12)


def sped_up(result: SynthesisResult, semitones: float) -> SynthesisResult:
    if not semitones:
        return result
    ratio, hop = formant_ratio(semitones), len(result.audio) // len(result.f0)
    ends = np.round(result.durations.cumsum() / ratio).astype(np.int64)
    frames = ends[-1] = max(ends[-1], 1)
    audio = soxr.resample(result.audio, ratio, 1)[: frames * hop].clip(-1, 1)
    centres = (np.arange(frames) + 0.5) * ratio  # in the frames of `result`
    is_voiced = result.f0[centres.astype(int).clip(max=len(result.f0) - 1)] > 0
    f0 = np.interp(centres, np.arange(len(result.f0)) + 0.5, continuous_f0(result.f0))
    return SynthesisResult(
        np.pad(audio, (0, frames * hop - len(audio))),
        np.diff(ends, prepend=0),
        (f0 * is_voiced * ratio).astype(np.float32),
    )


def stream_sped_up(
    waves: Iterable[NDArray[np.float32]], ratio: float
) -> Iterator[NDArray[np.float32]]:
    resampler = soxr.ResampleStream(ratio, 1, num_channels=1)
    yield from map(resampler.resample_chunk, waves)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def with_volume(result: SynthesisResult, decibels: Sequence[float]) -> SynthesisResult:
    """Apply a gain for each symbol. A sentence that would clip is turned down as a whole."""
    if not any(decibels):
        return result
    gains = 10 ** (np.array(decibels) / 20)
    by_frame = np.repeat(interpolate_for_blanks(gains.tolist()), result.durations)
    return result._replace(audio=amplified(result.audio, by_frame.tolist()))


def amplified(audio: NDArray[np.float32], by_frame: Sequence[float]) -> NDArray[np.float32]:
    hop = len(audio) // len(by_frame)
    by_sample = np.interp(np.arange(len(audio)) / hop - 0.5, range(len(by_frame)), by_frame)
    audio = audio * by_sample.astype(np.float32)
    return audio / max(1, np.abs(audio).max())


def trim_edges(
    result: SynthesisResult, symbols: Sequence[str], rate: int, *, cut_start: bool, cut_end: bool
) -> TrimmedAudio:
    """Cut the silence that a break replaces. The first or last word then reaches to the cut."""
    hop, block = len(result.audio) // len(result.f0), round(BLOCK_SECONDS * rate)
    boundaries, margin = symbol_boundaries(result.durations) * hop, RELEASE_SECONDS * rate
    first, last = np.flatnonzero([not is_pause(symbol) for symbol in symbols])[[0, -1]]
    onset, offset = _speech_range(
        result.audio, block, boundaries[first, 0] - margin, boundaries[last, 1] + margin
    )
    left, right = onset if cut_start else 0, offset if cut_end else len(result.audio)

    audio = result.audio[left:right].copy()
    fade = np.linspace(0, 1, min(len(audio), block // 2) + 2)[1:-1]
    if cut_start:
        audio[: len(fade)] *= fade
        boundaries[: first + 1, 0] = boundaries[:first, 1] = left
    if cut_end:
        audio[-len(fade) :] *= fade[::-1]
        boundaries[last:, 1] = boundaries[last + 1 :, 0] = right
    audio = np.pad(audio, (0, -len(audio) % hop))
    f0 = np.append(result.f0, np.float32(0))[round(left / hop) :][: len(audio) // hop]
    return TrimmedAudio(audio, f0, boundaries.clip(left, right) - left, left + len(audio) - offset)


def symbol_boundaries(durations: NDArray[np.int64]) -> NDArray[np.float64]:
    """[ids] -> each symbol's start and end [symbols, 2], in frames. Neighbours share a blank."""
    slots, blanks = to_slot_durations(durations)
    middles = (slots.cumsum() - blanks / 2)[:-1]
    return np.stack([middles[:-1], middles[1:]], axis=1)


def _speech_range(
    audio: NDArray[np.float32], block: int, low: float, high: float
) -> tuple[int, int]:
    """The samples from the first block that is not silent to the last, between `low` and `high`."""
    starts = np.arange(0, len(audio), block)
    power = block_power(audio, block) * ((low <= starts) & (starts < high))
    loud = starts[~(power < power.max() * 10 ** (-SILENCE_DB / 10))]  # never empty, even with NaN
    return int(loud[0]), min(int(loud[-1]) + block, len(audio))


def master(
    chunks: Iterable[Speech], sample_rate: int | None, loudness: float | None
) -> Iterator[Speech]:
    """A chunk's gain follows from all speech so far, so that a soft sentence stays soft."""
    energy = seconds = shortfall = 0.0
    for chunk in chunks:
        rate = int(sample_rate or chunk.sample_rate)
        if (rate == chunk.sample_rate and loudness is None) or not len(chunk.audio):
            yield replace(chunk, sample_rate=rate)
            continue
        audio = soxr.resample(chunk.audio, chunk.sample_rate, rate)
        if loudness is not None and np.abs(audio).max(initial=0) > SILENT_PEAK:
            gain = loudness_gain(audio, rate, loudness)
            energy, seconds = energy + chunk.seconds / gain**2, seconds + chunk.seconds
            target = loudness + 20 * np.log10(np.sqrt(seconds / energy) / gain)
            for _ in range(LIMITER_PASSES):
                louder = audio * loudness_gain(audio, rate, target)
                if (audio := limit_peaks(louder, rate)) is louder:
                    break
            else:
                shortfall = max(shortfall, 20 * np.log10(loudness_gain(audio, rate, target)))
        yield replace(chunk, audio=limit_peaks(audio, rate).astype(np.float32), sample_rate=rate)
    if shortfall > MAX_SHORTFALL:
        log.warning(
            "The speech is up to %.1f LU below the loudness of %g LUFS, because it would clip. "
            "Ask for a lower loudness.",
            shortfall,
            loudness,
        )
