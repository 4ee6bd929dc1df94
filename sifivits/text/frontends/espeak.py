"""G2P to IPA with espeak-ng. It uses Piper's bridge, so that the symbols are Piper's."""

import contextlib
import functools
import re
import threading
import unicodedata
from collections.abc import Callable, Container, Sequence

import regex
from rapidfuzz.distance import Levenshtein

from sifivits.text.frontends.base import (
    Frontend,
    G2PError,
    Phoneme,
    Pronunciation,
    normalize_whitespace,
    splice,
    with_spans,
    word_spans,
)
from sifivits.text.frontends.plain import ipa_symbols
from sifivits.text.homographs import find_homographs
from sifivits.text.languages import base_language, language_of
from sifivits.utils.extras import import_optional

VOICES = {"no": "nb", "nn": "nb", "zh": "cmn", "zh-cn": "cmn"}
VOICES |= {"en-gb": "en", "fr-fr": "fr", "de-de": "de", "es-es": "es"}
WITHOUT_VOWELS = {"th": "Thai", "he": "Hebrew", "ar": "Arabic without vowel marks"}
_SIGNS = re.compile("([ªº№¼-¾⅐-⅞²³])")
_LOCK = threading.Lock()  # espeak has one current voice for the whole process
KEPT_MARKS = " ,.;:!?"
VOWELS = "aeiouyæɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵøœʉʊʌʏ"
_ARPABET = r"(?=[A-Z0-2 ]*$).*\b[AEIOU][AEHORWY][0-2]?\b"  # as in `K AE1 T`
_SPELLING = regex.compile(rf"(?V1)(?!{_ARPABET})[\w '’.,!?&:/()\---[ɐ-˿ᵻ]]+")
# In lower case, these show IPA, although some alphabets have the letters too.
_IPA_SIGN = re.compile(r"[æðøœçŋħθβχ\u0303]|'(?![st]\b)|[aeiouy]:|[a-z]\.[a-z]")


class EspeakFrontend(Frontend):
    def __init__(
        self, language: str, *, normalizes: bool = False, known: Container[str] | None = None
    ) -> None:
        """With `normalizes`, espeak gets ½, º and № themselves, which NFKC would break up.

        Homographs are then corrected too, but only to a reading whose symbols are all `known`.
        """
        self._normalizes, self._known = normalizes, known
        if (voice := find_voice(language)) is None:
            raise G2PError(_no_voice(language))
        self._voice, self._is_english = voice, voice.partition("-")[0] == "en"

    def phonemize(self, text: str) -> list[Phoneme]:
        # espeak does not report which word a phoneme is from, so each word is also read alone.
        parts = (
            (span, _phonemize_word(self._voice, self._folded(text[slice(*span)])))
            for span in word_spans(text)
        )
        phonemes = with_spans(_ipa(self._voice, self._folded(text)), parts)
        has_homographs = self._normalizes and self._is_english
        return self._with_homographs(text, phonemes) if has_homographs else phonemes

    def is_spelling(self, text: str) -> bool:
        if not _SPELLING.fullmatch(text):
            return False
        # The IPA of an English word needs more than plain letters. That of a Spanish word may not.
        is_plain = not _IPA_SIGN.search(text) and (self._is_english or " " in text)
        return is_plain or text != text.lower()

    def _with_homographs(self, text: str, phonemes: list[Phoneme]) -> list[Phoneme]:
        """Replace a word only where espeak took the wrong reading. Its neighbours never change."""
        for span, *readings in find_homographs(text, is_american=self._voice.startswith("en-us")):
            right, wrong = (read_phoneme_names(self._voice, names) for names in readings)
            said = "".join(x.symbol for x in phonemes if x.span == span)
            is_wrong = Levenshtein.distance(said, wrong) <= Levenshtein.distance(said, right)
            if is_wrong and (self._known is None or all(x in self._known for x in right)):
                phonemes = splice(phonemes, span, [Phoneme(x, 0, span) for x in right])
        return phonemes

    def _folded(self, text: str) -> str:
        parts = _SIGNS.split(text) if self._normalizes else [text]
        return "".join(
            x if i % 2 else unicodedata.normalize("NFKC", x) for i, x in enumerate(parts)
        )

    def parse_pronunciation(self, phonemes: str) -> Pronunciation:
        """Letters with a capital among them are a respelling. Anything else is IPA."""
        if phonemes != phonemes.lower() and self.is_spelling(phonemes):
            phonemes = "".join(phoneme.symbol for phoneme in self.phonemize(phonemes))
        elif re.search(r"[A-Z|#]", phonemes):
            raise G2PError(
                f"{phonemes!r} is not IPA or a respelling; see `sifivits symbols` for IPA"
            )
        # Convert the typed g, ' and : to the IPA letter, stress mark and length mark of espeak.
        # A dot separates syllables in IPA, but the voice would take it for a full stop.
        symbols = ipa_symbols(phonemes.translate(str.maketrans("g':", "ɡˈː", ".")))
        return Pronunciation(list(map(Phoneme, symbols)), placeholder_for(symbols))


def read_phoneme_names(voice: str, names: str) -> str:
    """The IPA of espeak's own phoneme names in an accent. `[\\2` is its internal form of `[[`."""
    return _phonemize_word(voice, f"[\2{names}]]")


def placeholder_for(symbols: Sequence[str]) -> str:
    """A word that starts with a vowel if the symbols do, which matters to the word before it."""
    first = next((symbol for symbol in symbols if symbol not in "ˈˌ"), "b")
    return "abba" if first in VOWELS else "baba"


@functools.cache
def find_voice(language: str) -> str | None:
    """espeak's name for a tag such as `en_US` or `pt-PT`. An unknown region is left out."""
    code = language.lower().replace("_", "-")
    for name in (VOICES.get(name, name) for name in (code, code.partition("-")[0])):
        with contextlib.suppress(RuntimeError):  # this is how the bridge says that it lacks a voice
            if re.fullmatch("[a-z0-9-]{1,30}", name):
                _espeak(name, "a")
                return name
    return None


def why_unsuitable(language: str, texts: Sequence[str]) -> str | None:
    """Say why espeak should not read a corpus in this language, or return None."""
    base = base_language(language)
    vowelled = [text for text in texts if re.search("[\u064e-\u0650].*[\u064e-\u0650]", text)]
    has_vowel_marks = 2 * len(vowelled) > len(texts)
    if base in WITHOUT_VOWELS and not (base == "ar" and has_vowel_marks):
        return f"espeak drops the vowels of {WITHOUT_VOWELS[base]}"
    return None if find_voice(language_of(language, "en-us")) else _no_voice(language)


def _no_voice(language: str) -> str:
    return f"espeak has no voice {language!r}; use one of its codes, such as en-us, de or fr"


def _ipa(voice: str, text: str) -> str:
    # The bridge would run the words on both sides of an ellipsis together.
    text = normalize_whitespace(text.replace("...", ", "))
    sentences = ("".join(sentence) for sentence in _espeak(voice, text))
    return ipa_symbols(normalize_whitespace(" ".join(sentences)))


@functools.lru_cache(maxsize=2**14)
def _phonemize_word(voice: str, word: str) -> str:
    return word if word in KEPT_MARKS else _ipa(voice, word)


def _espeak(voice: str, text: str) -> list[list[str]]:
    with _LOCK:
        return _bridge()(voice, text)


@functools.cache
def _bridge() -> Callable[[str, str], list[list[str]]]:
    return import_optional("piper.phonemize_espeak", "espeak").EspeakPhonemizer().phonemize
