"""Each speaker's F0 limits, from a first look at some of their clips."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sifivits.config.schema import AudioConfig, Config
from sifivits.data_utils.cache import cached_recording
from sifivits.data_utils.lists.locating import find_audio
from sifivits.data_utils.lists.rows import Row
from sifivits.data_utils.recording import UnusableAudioError
from sifivits.utils.seeds import derive_seed
from sifivits.utils.workers import map_in_threads

SURVEYED_CLIPS = 20
LEAST_VOICED_SECONDS = 3.0  # with less, the limits stay wide
# Well outside the usual range: Hirst's 0.75 and 1.5 times the quartiles unvoice lively speech.
BELOW_TENTH, ABOVE_NINETIETH = 0.7, 2.0
STEPS_PER_OCTAVE = 4  # coarse, so that a few more clips rarely move a limit and void the cache

Limits = tuple[float, float]


def estimate_f0_limits(rows: Sequence[Row], config: Config) -> dict[str, Limits]:
    """By speaker, within those of the `audio` section."""
    by_speaker = defaultdict(list)
    for row in rows:
        by_speaker[row.speaker].append(row)
    if config.data.f0_limits == "fixed":
        return dict.fromkeys(by_speaker, (config.audio.f0_min, config.audio.f0_max))

    def voiced_f0(row: Row) -> NDArray[np.float32]:
        path = find_audio(row.path, row.filelist)
        try:
            f0 = cached_recording(path, config)[2].f0 if path else np.zeros(0, np.float32)
        except UnusableAudioError:
            return np.zeros(0, np.float32)  # it is reported when every clip is read
        return f0[f0 > 0]

    # By a hash of the text, so that neither the list's order nor its form matters.
    surveyed = [
        row
        for own in by_speaker.values()
        for row in heapq.nsmallest(SURVEYED_CLIPS, own, key=lambda row: derive_seed(row.text))
    ]
    heard = defaultdict(list)
    for row, f0 in zip(
        surveyed,
        map_in_threads(voiced_f0, surveyed, len(surveyed), "Finding pitch ranges"),
        strict=True,
    ):
        heard[row.speaker].append(f0)
    return {name: _limits(np.concatenate(parts), config.audio) for name, parts in heard.items()}


def _limits(voiced_f0: NDArray[np.float32], audio: AudioConfig) -> Limits:
    if len(voiced_f0) * audio.hop_length < LEAST_VOICED_SECONDS * audio.sample_rate:
        return audio.f0_min, audio.f0_max
    range_of_speech = np.percentile(voiced_f0, [10, 90]) * (BELOW_TENTH, ABOVE_NINETIETH)
    low, high = np.log2(range_of_speech) * STEPS_PER_OCTAVE
    low, high = (
        round(2 ** (step / STEPS_PER_OCTAVE)) for step in (math.floor(low), math.ceil(high))
    )
    return float(max(low, audio.f0_min)), float(min(high, audio.f0_max))
