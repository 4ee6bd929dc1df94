"""Comparing a text with what an ASR model heard, by the letters of the spoken words."""

import itertools
import unicodedata
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sifivits.text.frontends.base import Span
from sifivits.text.normalization.normalizer import Normalizer

MIN_AGREEMENT = 3  # fewer equal letters in a row are chance


class Letters(NamedTuple):
    letters: str  # without case, accents, spaces or punctuation, and with numbers spelt out
    origins: list[Span]  # of each letter, in the written text


def letters_of(text: str, language: str) -> Letters:
    spoken = Normalizer("chars")(text, language, {})
    pairs = [
        (letter, origin)
        for character, origin in zip(spoken.text, spoken.origins, strict=True)
        for letter in unicodedata.normalize("NFKD", character).casefold()
        if letter.isalnum()
    ]
    return Letters("".join(letter for letter, _ in pairs), [origin for _, origin in pairs])


def longest_gap(reference: str, hypothesis: str) -> int:
    """The most letters that one of the two lacks in one place.

    A misheard word keeps about its length, so this counts words that were skipped or added.
    """
    blocks = Levenshtein.opcodes(reference, hypothesis).as_matching_blocks()
    lags = [block.a - block.b for block in blocks if block.size >= MIN_AGREEMENT]
    steps = itertools.pairwise([0, *lags, len(reference) - len(hypothesis)])
    return max(abs(after - before) for before, after in steps)
