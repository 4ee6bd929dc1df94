"""Front ends without G2P, for text that is already written as characters or as phonemes."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from sifivits.text.frontends.base import (
    TONES,
    Frontend,
    G2PError,
    Phoneme,
    Pronunciation,
    Span,
    normalize_whitespace,
    with_spans,
)
from sifivits.utils.extras import import_optional

_TONED = re.compile(r"(?P<symbol>.+):(?P<tone>[0-9]{1,4})")


def characters(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


@functools.cache
def _romanizer() -> Callable[[str], str]:
    return import_optional("uroman", "uroman").Uroman().romanize_string


CHAR_STYLES: dict[str, Callable[[str], str]] = {
    "nfkc": characters,
    "lower": str.lower,  # unlike NFKC, this does not split letters such as Thai's sara am
    "cased": str,
    "romanized": lambda text: _romanizer()(text.lower()).lower(),
}


def ipa_symbols(text: str) -> str:
    """Each code point is a symbol, and diacritics are separate, as in the espeak front end."""
    return unicodedata.normalize("NFD", text)


class CodePointFrontend(Frontend):
    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def phonemize(self, text: str) -> list[Phoneme]:
        parts = (((at, at + 1), self._convert(character)) for at, character in enumerate(text))
        return with_spans(self._convert(text), parts)

    def parse_pronunciation(self, phonemes: str) -> Pronunciation:
        return Pronunciation(self.phonemize(phonemes), "x")


class SpacedFrontend(Frontend):
    """Reads symbols separated by spaces. With tones, `sh:2` is the symbol `sh` in tone 2."""

    def __init__(self, *, toned: bool, slashed: bool = False) -> None:
        self._toned, self._symbol = toned, re.compile(r"[^\s/]+" if slashed else r"\S+")

    def phonemize(self, text: str) -> list[Phoneme]:
        return [self._parse_phoneme(x[0], x.span()) for x in self._symbol.finditer(text)]

    def parse_pronunciation(self, phonemes: str) -> Pronunciation:
        return Pronunciation(self.phonemize(phonemes), " x ")

    def words(self, text: str) -> list[Span]:
        return [match.span() for match in re.finditer(r"\S+", text)]

    def _parse_phoneme(self, token: str, span: Span) -> Phoneme:
        token = unicodedata.normalize("NFD", token)
        if not self._toned or not (match := _TONED.fullmatch(token)):
            return Phoneme(token, 0, span)
        if int(match["tone"]) >= TONES:
            raise G2PError(f"{token!r} has too high a tone; use 0 to {TONES - 1}")
        return Phoneme(match["symbol"], int(match["tone"]), span)


def are_slashed(words: Sequence[str]) -> bool:
    """Whether slashes separate the phonemes within most words, as in `sh/iy/ r/eh/d`."""
    slashed = sum(bool(re.fullmatch(r"[^/]{1,4}(/[^/]{1,4})+/?", word)) for word in words)
    return 2 * slashed > len(words)


def guess_phoneme_style(texts: Iterable[str]) -> Literal["spaced", "slashed", "ipa"]:
    """Detect whether spaces separate symbols (`sh i t a`) or whole words (`ðə kwˈɪk fˈɑːks`)."""
    lines = [unicodedata.normalize("NFD", normalize_whitespace(text)).split() for text in texts]
    tokens = [token for line in lines for token in line]
    if are_slashed(tokens):
        return "slashed"
    if all(len(line) <= 1 for line in lines):
        return "ipa"
    if all(token.isascii() for token in tokens):
        return "spaced"
    # Stress, length marks and diacritics are not counted, so a phoneme has at most two letters.
    letters = [sum(unicodedata.category(c) in ("Ll", "Lo") for c in token) for token in tokens]
    return "ipa" if sum(count > 2 for count in letters) > 0.2 * len(tokens) else "spaced"
