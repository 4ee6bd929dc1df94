"""Long text in pieces that a voice can speak one at a time."""

import itertools
import re
from collections.abc import Iterator, Sequence

# Attention costs the square of the length, and voices are trained on sentences.
MAX_SYMBOLS = 250

INLINE = re.compile(r"\[\[(\s*[^\s\[\]][^\[\]]*)\]\]")

_SENTENCE_END = re.compile(r"""(?<![.!?…])[.!?…]++["'”’»)\]]*\s+|[。！？]+[」』）]*|\n\s*\n""")
_ABBREVIATION = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|[A-HJ-Z])\.\s+$")
# Finding each sound's word costs the square of the length, and the front ends have their limits.
_PART = re.compile(r".{1,2000}\Z|.{1000,1999}[\s、，]|.{2000}", re.DOTALL)


def split_sentences(text: str) -> Iterator[str]:
    """They add up to the text. One of over 2,000 characters comes in parts."""
    masked = INLINE.sub(lambda match: "x" * len(match[0]), text)
    ends = (
        end.end()
        for end in _SENTENCE_END.finditer(masked)
        if not _ABBREVIATION.search(masked, max(0, end.start() - 8), end.end())
    )
    for start, end in itertools.pairwise(itertools.chain([0], ends, [len(text)])):
        yield from (text[slice(*part.span())] for part in _PART.finditer(masked, start, end))


def ends_sentence(word: str) -> bool:
    return next(split_sentences(f"{word} x")).rstrip() == word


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
