"""Finding the clips whose transcripts differ from what an ASR model hears.

Where the model heard other words than the text has, both versions are scored against the audio.
After a mere ASR error, the written words still fit nearly as well as the heard ones.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from sifivits.audio.levels import Wave
from sifivits.curation.letters import damped_error, error_limit, letters_of, longest_gap
from sifivits.curation.pauses import WINDOW_SECONDS
from sifivits.curation.transcription import assign_words
from sifivits.data_utils.preprocess.cache import read_recording
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning
from sifivits.metrics.asr import AsrModel
from sifivits.text.normalization.normalizer import Normalizer
from sifivits.utils.terminal import track

GAP_SECONDS = 0.4  # between the clips of one window
MIN_EXTRA_ERROR, MIN_GAP = 0.2, 6  # a CER above the corpus's median, and a number of letters
FULL_LETTERS = 12  # the CER of one or two words is damped
MIN_DISTANCE = 0.25  # closer words are mostly two spellings of one sound
MIN_CTC_LEAD, MIN_WHISPER_LEAD = 18, 9  # of the heard words' log-likelihood, in nats
MIN_NAME_LEAD = 45  # a CTC model spells a foreign name by its sound


class Change(NamedTuple):
    written: str
    heard: str
    text: str  # the whole text, with the heard words in place of the written ones


def transcript_faults(
    clips: Sequence[Clip], asr: AsrModel, rate: int
) -> tuple[list[ClipWarning], list[str]]:
    """The clips must share a language. Also return what was heard in each."""
    language = clips[0].sentence.language
    references = [letters_of(clip.row.text, language).letters for clip in clips]
    transcribed = zip(track(clips, "Transcribing"), _transcribe(clips, asr, rate), strict=True)
    hypotheses = [heard for _, heard in transcribed]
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
    for index in track([i for i, error in enumerate(errors) if error], "Comparing"):
        row, wave = clips[index].row, read_recording(clips[index].entry).wave
        if asr.is_whisper and reason_for(index):
            hypotheses[index] = asr(wave, rate)  # among other clips, it may skip or move words
        if reason := reason_for(index):
            if not _is_asr_error(row.text, hypotheses[index], wave, rate, asr):
                faults.append(ClipWarning("transcript", row, reason))
        elif change := changed_word(row.text, hypotheses[index], wave, rate, asr):
            faults.append(ClipWarning("transcript", row, f"may have a wrong word: {change}"))
    return faults, hypotheses


def changed_word(text: str, heard: str, wave: Wave, rate: int, asr: AsrModel) -> str:
    """Say which words were read differently, or return an empty text.

    One misread word is too small a change for the CER of a sentence to show.
    """
    if not (changes := list(_changes(text, heard, asr.language)) if asr.counts_words else []):
        return ""
    leads = _leads(text, [change.text for change in changes], wave, rate, asr)
    for lead, change in sorted(zip(leads, changes, strict=True), reverse=True):
        is_name = change.written != change.written.lower() and not text.startswith(change.written)
        ctc_lead = MIN_NAME_LEAD if is_name else MIN_CTC_LEAD
        if lead > (MIN_WHISPER_LEAD if asr.is_whisper else ctc_lead):
            return f"{change.heard.lower()!r} was heard in place of {change.written!r}"
    return ""


def _transcribe(clips: Sequence[Clip], asr: AsrModel, rate: int) -> Iterator[str]:
    """Whisper takes as long for a short clip as for 30 s, so it hears several clips at a time."""
    first = 0
    while first < len(clips):
        ends = np.cumsum([clip.seconds + GAP_SECONDS for clip in clips[first : first + 20]])
        count = max(1, int(np.sum(ends <= WINDOW_SECONDS))) if asr.is_whisper else 1
        waves = [read_recording(clip.entry).wave for clip in clips[first : first + count]]
        first += count
        if count == 1:
            yield asr(waves[0], rate)
            continue
        waves = [np.pad(wave, (0, round(GAP_SECONDS * rate))) for wave in waves]
        bounds = np.cumsum([0, *map(len, waves)]) / rate
        intervals = list(zip(bounds, bounds[1:] - GAP_SECONDS, strict=False))
        for words in assign_words(asr.words(np.concatenate(waves), rate), intervals):
            yield "".join(word.text for word in words).strip()


def _is_asr_error(text: str, heard: str, wave: Wave, rate: int, asr: AsrModel) -> bool:
    """Whether the whole text fits the audio nearly as well as the words that were heard."""
    [lead] = _leads(text, [heard], wave, rate, asr)
    return lead <= (MIN_WHISPER_LEAD if asr.is_whisper else MIN_CTC_LEAD)


def _leads(text: str, others: list[str], wave: Wave, rate: int, asr: AsrModel) -> list[float]:
    texts = [text, *others]
    if not asr.is_whisper:
        texts = [Normalizer("chars")(version, asr.language, {}).text for version in texts]
    written, *scores = asr.log_likelihoods(wave, rate, texts)
    return [score - written for score in scores]


def _changes(text: str, heard: str, language: str) -> Iterator[Change]:
    spans, words = letters_of(text, language).by_word()
    heard_spans, heard_words = letters_of(heard, language).by_word()
    opcodes = Levenshtein.opcodes(words, heard_words)
    for is_equal, run in itertools.groupby(opcodes, key=lambda opcode: opcode.tag == "equal"):
        steps = list(run)
        own = slice(steps[0].src_start, steps[-1].src_end)
        other = slice(steps[0].dest_start, steps[-1].dest_end)
        old, new = "".join(words[own]), "".join(heard_words[other])
        if is_equal or not (old and new):  # added and missing words have their own checks
            continue
        start, end = spans[own][0][0], spans[own][-1][1]
        said = heard[heard_spans[other][0][0] : heard_spans[other][-1][1]]
        as_spelt = re.sub(r"\W", "", text[start:end]).casefold()  # "i.e." may be read as letters
        if min(Levenshtein.normalized_distance(x, new) for x in (old, as_spelt)) >= MIN_DISTANCE:
            yield Change(text[start:end], said, text[:start] + said + text[end:])
