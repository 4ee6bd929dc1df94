"""The last step of speaking: another sample rate, and a given loudness without clipping."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import soxr

from sifivits.audio.decoding import SILENT_PEAK
from sifivits.audio.levels import limit_peaks, loudness_gain
from sifivits.inference.speech import Speech

log = logging.getLogger(__name__)

MAX_SHORTFALL = 0.5  # LU
LIMITER_PASSES = 4  # the limiter lowers the loudness, so the gain is corrected a few times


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
