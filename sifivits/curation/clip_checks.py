"""Checking the clips that `slice` has chosen for music and for misread words."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sifivits.audio.hum import remove_hum
from sifivits.curation.changed_words import changed_word
from sifivits.curation.music import has_music
from sifivits.curation.packing import Cut
from sifivits.curation.pauses import RATE, Interval, cut
from sifivits.curation.transcription import WordGroup
from sifivits.metrics.asr import AsrModel
from sifivits.utils.terminal import progress_bar

MIN_LETTERS_A_SECOND = 3  # with fewer, the ASR model has invented words for music


def checked_cuts(
    path: Path,
    cuts: Sequence[Cut],
    word_groups: Sequence[WordGroup],
    intervals: Sequence[Interval],
    asr: AsrModel,
) -> Iterator[Cut]:
    """Leave out a clip that is only music, and give a warning to a clip that may be wrong."""
    middles = [(intervals[first][0] + intervals[last][1]) / 2 for first, last, _ in word_groups]
    waves = cut(path, RATE, [(clip.start, clip.end) for clip in cuts])
    results: list[Cut | None] = []
    with progress_bar() as bar:
        task = bar.add_task("Checking", total=len(cuts), note="")
        for clip, wave in zip(cuts, waves, strict=True):
            if not has_music(remove_hum(wave, RATE).wave, RATE):
                groups = word_groups[slice(*np.searchsorted(middles, [clip.start, clip.end]))]
                heard = "".join(word.text for group in groups for word in group.words)
                warning = clip.warning or changed_word(clip.text, heard, wave, asr)
                results.append(clip._replace(warning=warning))
            elif sum(map(str.isalnum, clip.text)) >= MIN_LETTERS_A_SECOND * len(wave) / RATE:
                results.append(clip._replace(warning="it seems to have music"))
            else:
                results.append(None)
            bar.advance(task)
    for index, result in enumerate(results):
        # Whisper places the first words of a sentence in the music before it.
        if result and index and results[index - 1] is None and not result.warning:
            yield result._replace(warning="it follows music, so its text may lack its first words")
        elif result:
            yield result
