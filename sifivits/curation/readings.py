"""The ways in which a sentence of a script may be read, and how a reader has left one of them.

A speaker's label or a remark in brackets may or may not be read aloud, so the audio decides.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sifivits.curation.letters import letters_of
from sifivits.text.frontends.base import Span

MIN_WORD_LETTERS = 3  # an ASR model often drops or adds a shorter word
MAX_OPTIONAL = 4  # parts of one sentence; each doubles its readings

NAME = r"[^\W\d_][\w.'’-]{0,20}(?: [\w.'’-]{1,20}){0,2}"
_BRACKETS, _AFTER_NAME = r"[(\[][^()\[\]\n]{0,40}[)\]]", r"\s?[:：](?![0-9/])\s*| [-–—] "
SPEAKER_LABEL = re.compile(rf"(?:{_BRACKETS} *)?\[?({NAME})\]?(?: ?{_BRACKETS})?(?:{_AFTER_NAME})")
# A remark may start in an earlier sentence, or end in a later one.
_REMARK = re.compile(r"\s*[(\[（][^()\[\]（）]*(?:[)\]）]|$)|^[^()\[\]（）]*[)\]）]|\s*<\w[^<>]*>")


class Reading(NamedTuple):
    text: str
    letters: str
    origins: list[Span]  # of each letter, in the text

    def split_point(self, before: str, after: str) -> int | None:
        """Where the text divides, if the reader paused between `before` and `after`."""
        for block in Levenshtein.opcodes(self.letters, before + after).as_matching_blocks():
            if block.b < len(before) < block.b + block.size:
                index = block.a + len(before) - block.b
                end, start = self.origins[index - 1][1], self.origins[index][0]
                if gap := re.search(r"[\s—，、]", self.text[end:start]):
                    return end + gap.end()
        return None

    def missing_word(self, hypothesis: str) -> str | None:
        """A written word for which nothing at all was heard."""
        distance = Levenshtein.distance(self.letters, hypothesis)
        for word in re.finditer(r"\w+", self.text) if distance else ():
            rest = "".join(
                letter
                for letter, (at, _) in zip(self.letters, self.origins, strict=True)
                if not word.start() <= at < word.end()
            )
            length = len(self.letters) - len(rest)
            if MIN_WORD_LETTERS <= length <= distance - Levenshtein.distance(rest, hypothesis):
                return word[0]
        return None

    def extra_word(self, asr_words: Sequence[str]) -> str | None:
        """A heard word that stands for nothing in the text."""
        distance = Levenshtein.distance(self.letters, "".join(asr_words))
        for index, word in enumerate(asr_words) if distance else ():
            rest = "".join([*asr_words[:index], *asr_words[index + 1 :]])
            if MIN_WORD_LETTERS <= len(word) <= distance - Levenshtein.distance(self.letters, rest):
                return word
        return None


def readings_of(sentence: str, language: str) -> list[Reading]:
    """The whole sentence comes first. A sentence without letters has no reading."""
    start = label.end() if (label := SPEAKER_LABEL.match(sentence)) else 0
    remarks = [(start + x.start(), start + x.end()) for x in _REMARK.finditer(sentence[start:])]
    optional = ([(0, start)] * bool(start) + remarks)[:MAX_OPTIONAL]
    readings = []
    for omitted in itertools.product((False, True), repeat=len(optional)):
        edges = [0, *itertools.chain(*itertools.compress(optional, omitted)), len(sentence)]
        text = "".join(sentence[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)).strip()
        readings.append(Reading(text, *letters_of(text, language)))
    return [reading for reading in readings if reading.letters]
