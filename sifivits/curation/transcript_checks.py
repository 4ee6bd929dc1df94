"""Finding the clips whose transcripts differ from what an ASR model hears."""

from collections.abc import Iterator, Sequence

import numpy as np
import soxr
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sifivits.audio.levels import Wave
from sifivits.curation.changed_words import changed_word
from sifivits.curation.letters import damped_error, error_limit, letters_of, longest_gap
from sifivits.curation.pauses import RATE, WINDOW_SECONDS
from sifivits.curation.transcription import assign_words
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning
from sifivits.metrics.asr import AsrModel
from sifivits.utils.terminal import progress_bar

GAP_SECONDS = 0.4  # between the clips of one window
MIN_EXTRA_ERROR, MIN_GAP = 0.2, 6  # a CER above the corpus's median, and a number of letters
FULL_LETTERS = 12  # the CER of one or two words is damped


def transcript_faults(
    clips: Sequence[Clip], asr: AsrModel, rate: int
) -> tuple[list[ClipWarning], list[str]]:
    """The clips must share a language. Also return what was heard in each."""
    language = clips[0].sentence.language
    references = [letters_of(clip.row.text, language).letters for clip in clips]
    hypotheses = list(_transcribe(clips, asr, rate))
    errors = [
        damped_error(x, letters_of(y, language).letters, FULL_LETTERS)
        for x, y in zip(references, hypotheses, strict=True)
    ]
    limit = error_limit(errors, MIN_EXTRA_ERROR)

    def reason_for(index: int) -> str:
        letters = letters_of(hypotheses[index], language).letters
        if (error := damped_error(references[index], letters, FULL_LETTERS)) > limit:
            other = process.extractOne(
                letters, references, scorer=Levenshtein.normalized_distance, score_cutoff=limit / 2
            )
            if other and other[0] != references[index]:
                return f"says the text of {clips[other[2]].row}"
            return f"differs from its transcript in {min(error, 1):.0%} of the letters"
        if longest_gap(references[index], letters) < MIN_GAP:
            return ""
        if len(letters) > len(references[index]):
            return "has words that its transcript lacks"
        return "lacks words that its transcript has"

    faults = []
    if asr.is_whisper:  # among other clips, Whisper sometimes skips or moves words
        for index in filter(reason_for, range(len(clips))):
            [hypotheses[index]] = _transcribe_batch([clips[index]], asr, rate)
    with progress_bar() as bar:
        task = bar.add_task("Comparing words", total=len(clips), note="")
        for index, clip in enumerate(clips):
            reason = reason_for(index)
            if not reason and (
                change := changed_word(clip.row.text, hypotheses[index], _wave(clip, rate), asr)
            ):
                reason = f"seems to have a wrong word: {change}"
            faults += [ClipWarning("transcript", clip.row, reason)] * bool(reason)
            bar.advance(task)
    return faults, hypotheses


def _wave(clip: Clip, rate: int) -> Wave:
    return soxr.resample(read_recording(clip.entry).wave, rate, RATE)


def _transcribe(clips: Sequence[Clip], asr: AsrModel, rate: int) -> Iterator[str]:
    """Whisper takes as long for a short clip as for 30 s, so it hears several clips at a time."""
    with progress_bar() as bar:
        task, first = bar.add_task("Transcribing", total=len(clips), note=""), 0
        while first < len(clips):
            ends = np.cumsum([clip.seconds + GAP_SECONDS for clip in clips[first : first + 20]])
            count = max(1, int(np.sum(ends <= WINDOW_SECONDS))) if asr.is_whisper else 1
            yield from _transcribe_batch(clips[first : first + count], asr, rate)
            bar.advance(task, count)
            first += count


def _transcribe_batch(clips: Sequence[Clip], asr: AsrModel, rate: int) -> list[str]:
    waves = [_wave(clip, rate) for clip in clips]
    if len(waves) == 1:
        return [asr(waves[0], RATE)]
    waves = [np.pad(wave, (0, round(GAP_SECONDS * RATE))) for wave in waves]
    bounds = np.cumsum([0, *map(len, waves)]) / RATE
    intervals = list(zip(bounds, bounds[1:] - GAP_SECONDS, strict=False))
    groups = assign_words(asr.words(np.concatenate(waves), RATE), intervals)
    return ["".join(word.text for word in words).strip() for words in groups]
