"""Finding the words of a pronunciation dictionary in a text."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sifivits.text.frontends.base import Span
from sifivits.utils.errors import some_of

log = logging.getLogger(__name__)


class DictionaryEntry(NamedTuple):
    word: str
    phonemes: str
    language: str


class Lexicon:
    """The dictionary entries of one language. A word in lower case matches any case."""

    def __init__(self, entries: Iterable[DictionaryEntry]) -> None:
        self._phonemes = {lookup_key(entry.word): entry.phonemes for entry in entries}
        self._longest = 2 * max(map(len, self._phonemes))  # NFD may double the length

    def find(self, text: str, words: Sequence[Span]) -> Iterator[tuple[Span, str]]:
        """Yield the longest entries that cover whole words, from left to right."""
        matched_end = 0
        for first, (start, _) in enumerate(words):
            if start < matched_end:
                continue
            for _, end in reversed(words[first : first + self._longest]):
                key = lookup_key(text[start:end])
                if phonemes := self._phonemes.get(key) or self._phonemes.get(key.lower()):
                    yield (start, end), phonemes
                    matched_end = end
                    break


def in_languages(
    entries: Sequence[DictionaryEntry], languages: Sequence[str]
) -> list[DictionaryEntry]:
    kept = [entry for entry in entries if entry.language in languages]
    if dropped := [f"{x.word} ({x.language})" for x in entries if x.language not in languages]:
        log.warning(
            "These dictionary entries are left out, because the voice has only the languages %s: "
            "%s.",
            *(some_of(languages), some_of(dropped)),
        )
    return kept


def lookup_key(word: str) -> str:
    return unicodedata.normalize("NFKC", word).replace("’", "'")
