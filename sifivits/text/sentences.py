"""Long text in pieces that a voice can speak one at a time."""

import re
from collections.abc import Iterator, Sequence

# Attention costs the square of the length, and voices are trained on sentences.
MAX_SYMBOLS = 250

INLINE = re.compile(r"\[\[(\s*[^\s\[\]][^\[\]]*)\]\]")

_SENTENCE_END = re.compile(r"""[.!?…]+["'”’)\]]*\s+|[。！？]+[」』）]*|\n\s*\n""")
_ABBREVIATION = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|[A-HJ-Z])\.\s+$")


def split_sentences(text: str) -> Iterator[str]:
    start = 0
    without_phonemes = INLINE.sub(lambda match: "x" * len(match[0]), text)
    for boundary in _SENTENCE_END.finditer(without_phonemes):
        sentence = text[start : boundary.end()]
        if not _ABBREVIATION.search(sentence):
            yield sentence
            start = boundary.end()
    yield text[start:]


def cap_length(symbols: Sequence[str], limit: int = MAX_SYMBOLS) -> Iterator[slice]:
    """Pieces of at most `limit` symbols, cut after a clause or a word where there is one."""
    start = 0
    while len(symbols) - start > limit:
        late = range(start + limit, start + limit // 2, -1)
        cuts = (end for marks in (",;:、", " #") for end in late if symbols[end - 1] in marks)
        end = next(cuts, start + limit)
        yield slice(start, end)
        start = end
    yield slice(start, len(symbols))
