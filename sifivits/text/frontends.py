"""The front ends, each of which turns text into a list of symbols."""

import functools
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal

from sifivits.config.schema import DataConfig
from sifivits.utils.errors import UserError

Frontend = Callable[[str], list[str]]


def make_frontend(data: DataConfig) -> Frontend:
    if data.frontend == "espeak":
        return Espeak(data.language)
    if data.frontend == "phonemes":
        return ipa_symbols if data.phoneme_style == "ipa" else spaced_symbols
    return characters


def characters(text: str) -> list[str]:
    return list(unicodedata.normalize("NFKC", _tidy(text)).lower())


def spaced_symbols(text: str) -> list[str]:
    return unicodedata.normalize("NFD", _tidy(text)).split()


def ipa_symbols(text: str) -> list[str]:
    """One symbol for each code point, with diacritics apart, as the espeak front end gives."""
    return list(unicodedata.normalize("NFD", _tidy(text)))


def guess_phoneme_style(texts: Iterable[str]) -> Literal["spaced", "ipa"]:
    """Tell `sh i t a` from `ðə kwˈɪk fˈɑːks`: spaces part either symbols or whole words."""
    lines = [spaced_symbols(text) for text in texts]
    tokens = [token for line in lines for token in line]
    if all(len(line) <= 1 for line in lines):
        return "ipa"
    if all(token.isascii() for token in tokens):
        return "spaced"
    # Stress, length and diacritics are not letters here, so one phoneme has at most two.
    letters = [sum(unicodedata.category(c) in ("Ll", "Lo") for c in token) for token in tokens]
    return "ipa" if sum(count > 2 for count in letters) > 0.2 * len(tokens) else "spaced"


class Espeak:
    """IPA from espeak-ng, through Piper's bridge so that the symbols equal Piper's."""

    def __init__(self, language: str) -> None:
        try:
            self._phonemize = functools.partial(_espeak_bridge(), language)
            self._phonemize("a")
        except RuntimeError as error:
            raise UserError(
                f"data.language: espeak has no voice {language!r}. "
                "Use one of its codes, such as en-us, de or fr."
            ) from error

    def __call__(self, text: str) -> list[str]:
        # The bridge would run the words on both sides of an ellipsis together.
        text = _tidy(unicodedata.normalize("NFKC", text).replace("...", ", "))
        sentences = ("".join(sentence) for sentence in self._phonemize(text))
        return ipa_symbols(" ".join(sentences))


@functools.cache
def _espeak_bridge() -> Callable[[str, str], list[list[str]]]:
    try:
        from piper.phonemize_espeak import EspeakPhonemizer
    except ImportError as error:
        raise UserError(
            "The espeak front end needs the `espeak` extra. Install it: pip install piper-tts"
        ) from error
    return EspeakPhonemizer().phonemize


def _tidy(text: str) -> str:
    """Single spaces, and none of the invisible marks that editors leave behind."""
    return " ".join(text.translate(dict.fromkeys(map(ord, "\ufeff\u200b\u00ad"))).split())
