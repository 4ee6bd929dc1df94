"""Japanese G2P with pitch accent, from OpenJTalk."""

import re
from collections.abc import Iterator
from typing import Any

from sifivits.text.frontends.base import Frontend, G2PError, Phoneme, Pronunciation, Span
from sifivits.text.frontends.plain import SpacedFrontend
from sifivits.utils.extras import import_optional

LOW, HIGH = 1, 2
PHRASE_BREAK = "#"
MARKS = {
    "AccentPhraseBoundary": PHRASE_BREAK,
    "Pause": ",",
    "Interrogative": "?",
    "Exclamatory": "!",
}
MORA_ENDS = {*"aiueoAIUEON", "cl"}
CONSONANTS = {
    *("b", "by", "ch", "d", "dy", "f", "fy", "g", "gw", "gy", "h", "hy", "j", "k", "kw", "ky", "m"),
    *("my", "n", "ny", "p", "py", "r", "ry", "s", "sh", "t", "ts", "ty", "v", "w", "y", "z"),
}
# Placeholder nouns that form no compounds. A particle stays high after the flat noun, and is low
# after the falling noun.
FLAT_NOUN, FALLING_NOUN = "鼬", "蝙蝠"

# OpenJTalk's buffer has a fixed size.
_CLAUSES = re.compile(r".{1,500}$|.{1,500}[、。！？ ]|.{1,500}", re.DOTALL)
_KANA = re.compile(r"[ァ-ヴ][ァ-ヴー]*")
_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゔ") + 1)}


class JapaneseFrontend(Frontend):
    def __init__(self) -> None:
        self._jtalk = import_optional("pyopenjtalk", "ja")

    def phonemize(self, text: str) -> list[Phoneme]:
        phonemes: list[Phoneme] = []
        for span, morpheme in self._morphemes(text):
            for phoneme in _phonemes_of(morpheme, text[slice(*span)], span):
                # Consecutive punctuation is one pause, and a sentence never starts with a pause.
                if phoneme.symbol not in "#,." or (phonemes and phonemes[-1].tone):
                    phonemes.append(phoneme)
                elif phonemes and phonemes[-1].symbol == PHRASE_BREAK:
                    phonemes[-1] = phoneme
        return phonemes

    def parse_pronunciation(self, pronunciation: str) -> Pronunciation:
        """Parse kana (`ハ'シ`) or phonemes (`h a ' sh i`). The ' follows the accented mora."""
        written = re.sub("[’＇]", "'", pronunciation).translate(_KATAKANA)
        if re.search(r":[0-9]", written):  # as `sifivits symbols` prints them
            phonemes = SpacedFrontend(toned=True).phonemize(written)
            _check_phonemes([phoneme.symbol for phoneme in phonemes if phoneme.tone], pronunciation)
            return Pronunciation(phonemes, FLAT_NOUN if phonemes[-1].tone == HIGH else FALLING_NOUN)
        before, accent, after = written.partition("'")
        symbols = self._phonemes(before + after)
        _check_phonemes(symbols, pronunciation)
        nucleus = sum(symbol in MORA_ENDS for symbol in self._phonemes(before)) if accent else None
        if nucleus == 0:
            raise G2PError(
                f"{pronunciation!r} has its ' before the first mora; put it after the accented mora"
            )
        return Pronunciation(_accented(symbols, nucleus), FALLING_NOUN if accent else FLAT_NOUN)

    def words(self, text: str) -> list[Span]:
        return list(dict.fromkeys(span for span, _ in self._morphemes(text)))

    def _morphemes(self, text: str) -> Iterator[tuple[Span, dict[str, Any]]]:
        for clause in _CLAUSES.finditer(text):
            try:
                morphemes = self._jtalk.g2p_mapping_prosody(clause[0], normalize_mode="NFKC")
            except (RuntimeError, ValueError) as error:
                raise G2PError(f"OpenJTalk cannot read the text ({error}); reword it") from error
            span = (clause.start(), clause.start() + 1)
            for morpheme in morphemes:
                start, end = morpheme["char_span"]
                if end > start:  # a 十 that OpenJTalk inserts into a number has no span
                    span = (clause.start() + start, clause.start() + end)
                yield span, morpheme

    def _phonemes(self, written: str) -> list[str]:
        if not _KANA.fullmatch(written):
            return written.split()
        # Pass the kana as the reading of one noun. Otherwise ハ would be analysed as the particle.
        noun = self._jtalk.run_frontend(FLAT_NOUN)[0] | {"pron": written}
        return [re.split("[-+]", label)[1] for label in self._jtalk.make_label([noun])[1:-1]]


def _phonemes_of(morpheme: dict[str, Any], written: str, span: Span) -> Iterator[Phoneme]:
    for item in morpheme["phonemes"]:
        if item["kind"] != "Phoneme":
            is_full_stop = item["kind"] == "Pause" and written in "。．."
            yield Phoneme("." if is_full_stop else MARKS[item["kind"]], 0, span)
        elif item["phoneme"] == "unk":
            # Keep the characters, so that they are reported as rare or unknown symbols.
            yield from (Phoneme(character, 0, span) for character in written)
        elif item["phoneme"] != "sp":
            yield Phoneme(item["phoneme"], HIGH if item["pitch"] == "High" else LOW, span)


def _accented(symbols: list[str], nucleus: int | None) -> list[Phoneme]:
    """The first mora is low unless it has the accent. Every mora after the accent is low."""
    phonemes, mora = [], 1
    for symbol in symbols:
        high = mora == nucleus or 1 < mora < (nucleus or len(symbols) + 1)
        phonemes.append(Phoneme(symbol, HIGH if high else LOW))
        mora += symbol in MORA_ENDS
    return phonemes


def _check_phonemes(symbols: list[str], written: str) -> None:
    if not symbols or not set(symbols) <= MORA_ENDS | CONSONANTS:
        raise G2PError(
            f"{written!r} is not a pronunciation; write kana like ハ'シ, with at most one ', "
            "or OpenJTalk's phonemes like h a ' sh i"
        )
