"""The G2P front-end interface, the types that it returns, and phoneme-to-text alignment."""

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sifivits.utils.errors import UserError

Span = tuple[int, int]

TONES = 16  # the size of the tone table; tone 0 means no tone

_PAUSES = {*" ,.;:!?…#_-–—'\"‘’“”«»()[]¡¿、。「」", "sil", "sp", "SP", "pau"}
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # missing from `\w`
_LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"
_WORD = re.compile(rf"\d[\d.,:]*\d(?!{_LETTER})|(?:(?<=\w)['’])?{_LETTER}+|.", re.DOTALL)


class G2PError(UserError):
    """A front end cannot read this text. The message does not say where the text is from."""


class Phoneme(NamedTuple):
    symbol: str
    tone: int = 0
    span: Span = (0, 0)


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str  # what the spans point into
    language: str
    phonemes: tuple[Phoneme, ...]

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(map(operator.itemgetter(0), self.phonemes))  # fast, for a large corpus


class Pronunciation(NamedTuple):
    phonemes: list[Phoneme]
    # The front end reads this word instead, so that the neighbouring words are pronounced right.
    placeholder: str


class Frontend(ABC):
    @abstractmethod
    def phonemize(self, text: str) -> list[Phoneme]: ...

    @abstractmethod
    def parse_pronunciation(self, phonemes: str) -> Pronunciation:
        """Parse a pronunciation that the user wrote."""

    def words(self, text: str) -> list[Span]:
        """Return the spans at whose edges a dictionary entry may start and end."""
        return word_spans(text)

    def is_spelling(self, text: str) -> bool:
        """Whether a pronunciation is ordinary words, although the front end takes IPA."""
        return False


def is_pause(symbol: str) -> bool:
    return symbol in _PAUSES


def word_spans(text: str) -> list[Span]:
    """Split into words, numbers, endings such as `'s`, and single other characters."""
    return [match.span() for match in _WORD.finditer(text)]


def align_to_text(whole: Sequence[str], parts: Iterable[tuple[Span, Sequence[str]]]) -> list[Span]:
    """Find the text span of each symbol in `whole`, given the symbols of each part read alone."""
    isolated = [(symbol, span) for span, symbols in parts for symbol in symbols] or [("", (0, 0))]
    symbol_ids: dict[str, int] = {}
    source, target = (
        [symbol_ids.setdefault(symbol, len(symbol_ids)) for symbol in symbols]
        for symbols in ((symbol for symbol, _ in isolated), whole)
    )
    positions: list[int] = []
    for edit in Levenshtein.opcodes(source, target):
        count = edit.dest_end - edit.dest_start
        if edit.tag == "insert":  # as in liaison. It belongs to the phoneme before it
            positions += [max(edit.src_start - 1, 0)] * count
        else:
            positions += range(edit.src_start, edit.src_end)[:count]
    spans: list[Span] = []
    for position, symbol in zip(positions, whole, strict=True):
        # A space in the text owns no phoneme, and a word never starts with a space symbol.
        owner = position + 1 if isolated[position][0] == " " != symbol else position
        _, span = isolated[min(owner, len(isolated) - 1)]
        spans.append(spans[-1] if spans and symbol == " " != isolated[position][0] else span)
    return spans


def with_spans(
    symbols: Sequence[str], parts: Iterable[tuple[Span, Sequence[str]]]
) -> list[Phoneme]:
    spans = align_to_text(symbols, parts)
    return [Phoneme(symbol, 0, span) for symbol, span in zip(symbols, spans, strict=True)]


def splice(
    phonemes: Sequence[Phoneme], span: Span, replacement: Sequence[Phoneme]
) -> list[Phoneme]:
    """Replace the sounds of the word at `span`. The pauses around the word stay."""
    own = [at for at, x in enumerate(phonemes) if x.span == span and not is_pause(x.symbol)]
    return [*phonemes[: own[0]], *replacement, *phonemes[own[-1] + 1 :]] if own else [*phonemes]


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace, and remove the invisible characters that editors leave behind."""
    return " ".join(text.translate(dict.fromkeys(map(ord, "\ufeff\u200b\u00ad"))).split())
