"""Grapheme-to-phoneme conversion (G2P) in a voice's languages, with the user's pronunciations."""

import itertools
import logging
import re
from collections.abc import Container, Iterable, Iterator, Mapping

from sifivits.config.schema import G2P_FRONTENDS, DataConfig
from sifivits.text.frontends.base import (
    Frontend,
    G2PError,
    Phoneme,
    Pronunciation,
    Sentence,
    Span,
    normalize_whitespace,
)
from sifivits.text.frontends.espeak import EspeakFrontend
from sifivits.text.frontends.japanese import PHRASE_BREAK, JapaneseFrontend
from sifivits.text.frontends.mandarin import MandarinFrontend
from sifivits.text.frontends.plain import (
    CHAR_STYLES,
    CodePointFrontend,
    SpacedFrontend,
    ipa_symbols,
)
from sifivits.text.languages import base_language, is_japanese
from sifivits.text.lexicon import DictionaryEntry, Lexicon
from sifivits.text.normalization.normalizer import Normalizer
from sifivits.text.normalization.rules import Rewritten, rewrite
from sifivits.text.sentences import INLINE

log = logging.getLogger(__name__)


class Phonemizer:
    def __init__(
        self,
        data: DataConfig,
        dictionary: Iterable[DictionaryEntry] = (),
        *,
        skip_unknown: bool = False,
        known: Container[str] | None = None,
    ) -> None:
        """`known` has the symbols of a voice that is already trained."""
        self.data, self.dictionary, self._known = data, list(dictionary), known
        self.normalizer = None
        if data.normalize is True and data.frontend != "phonemes":
            self.normalizer = Normalizer(data.frontend, skip_unknown=skip_unknown)
        self._lexicons = {
            language: Lexicon(entry for entry in self.dictionary if entry.language == language)
            for language in {entry.language for entry in self.dictionary}
        }
        self._frontends: dict[str, Frontend] = {}
        try:
            self.frontend(data.language)  # detects a missing extra or espeak voice early
        except G2PError as error:
            raise G2PError(f"data.language: {error}.") from error

    def frontend(self, language: str) -> Frontend:
        if language not in self._frontends:
            self._frontends[language] = _make_frontend(
                self.data, language, normalizes=self.normalizer is not None, known=self._known
            )
        return self._frontends[language]

    def phonemize(
        self, text: str, language: str | None = None, given: Mapping[Span, str] | None = None
    ) -> Sentence:
        """`given` has words to say in place of some spans. The result's spans point into `text`."""
        text, language = normalize_whitespace(text), language or self.data.language
        if invalid := re.search("[\0\ud800-\udfff]", text):  # a sign of the wrong encoding
            raise G2PError(
                f"the text has {invalid[0]!r}, which is not a valid character; write it as UTF-8"
            )
        if "[[" in INLINE.sub("", text):
            log.warning("%r has [[ without phonemes and ]], so it is read as text.", text[:80])
        if self.normalizer is None and not given:
            return Sentence(text, language, tuple(self._phonemes(text, language)))
        spoken = self.normalize(text, language, given)
        phonemes = self._phonemes(spoken.text, language) if spoken.text else []
        as_written = (x._replace(span=spoken.origin_of(x.span)) for x in phonemes)
        return Sentence(text, language, tuple(as_written))

    def normalize(
        self, text: str, language: str, given: Mapping[Span, str] | None = None
    ) -> Rewritten:
        """A word with a pronunciation from the user stays as it is."""
        replaced = rewrite(text, [], given or {})
        if self.normalizer is None:
            return replaced
        fixed = {span: None for span, _ in self._user_pronunciations(replaced.text, language)}
        spoken = self.normalizer(replaced.text, language, fixed)
        return Rewritten(spoken.text, list(map(replaced.origin_of, spoken.origins)))

    def _phonemes(self, text: str, language: str) -> list[Phoneme]:
        frontend = self.frontend(language)
        pronunciations = {
            span: frontend.parse_pronunciation(phonemes)
            for span, phonemes in self._user_pronunciations(text, language)
        }
        if pronunciations:
            return _phonemize_with_placeholders(text, pronunciations, frontend)
        return frontend.phonemize(text)

    def _user_pronunciations(self, text: str, language: str) -> Iterator[tuple[Span, str]]:
        """Yield each span that has an inline or dictionary pronunciation, from left to right."""
        lexicon, start = self._lexicons.get(language), 0
        for inline in [*INLINE.finditer(text), None]:
            plain = text[start : inline.start() if inline else None]
            if lexicon and plain:
                words = self.frontend(language).words(plain)
                for (left, right), phonemes in lexicon.find(plain, words):
                    yield (start + left, start + right), phonemes
            if inline:
                yield inline.span(), inline[1].strip()
                start = inline.end()


def _make_frontend(
    data: DataConfig, language: str, *, normalizes: bool, known: Container[str] | None
) -> Frontend:
    if data.frontend == "mandarin" and base_language(language) == "zh":
        return MandarinFrontend()
    if data.frontend in ("japanese", "mandarin") and is_japanese(language):
        return JapaneseFrontend()
    if data.frontend in G2P_FRONTENDS:
        return EspeakFrontend(language, normalizes=normalizes, known=known)
    if data.frontend != "phonemes":
        return CodePointFrontend(CHAR_STYLES[data.char_style])
    if data.phoneme_style == "ipa":
        return CodePointFrontend(ipa_symbols)
    style = data.phoneme_style
    return SpacedFrontend(toned=style == "toned", slashed=style == "slashed")


def _phonemize_with_placeholders(
    text: str, pronunciations: dict[Span, Pronunciation], frontend: Frontend
) -> list[Phoneme]:
    """Run G2P on the text with placeholder words, then replace them with the user's phonemes."""
    # `origins` gives, for each character of the draft, its span in `text`.
    draft, origins, copied = "", list[Span](), 0
    ending = ((len(text), 0), Pronunciation([], ""))
    for (start, end), (_, placeholder) in [*pronunciations.items(), ending]:
        # Keep the case: espeak treats a full stop before a lower-case word as an abbreviation.
        is_lower = text[start : start + 1].islower()
        draft += text[copied:start] + (placeholder if is_lower else placeholder.title())
        origins += [(index, index + 1) for index in range(copied, start)]
        origins += [(start, end)] * len(placeholder)
        copied = end

    phonemes: list[Phoneme] = []
    pending_spans = list(pronunciations)[::-1]

    def origin(phoneme: Phoneme) -> Span:
        return origins[phoneme.span[0]][0], origins[phoneme.span[1] - 1][1]

    for span, run in itertools.groupby(frontend.phonemize(draft), origin):
        span_phonemes = list(run)
        while pending_spans and pending_spans[-1][0] < span[1]:
            user_span = pending_spans.pop()
            phonemes += (x._replace(span=user_span) for x in pronunciations[user_span].phonemes)
        if span in pronunciations:  # a placeholder is one word, so keep all from the first gap
            gaps = [i for i, x in enumerate(span_phonemes) if x.symbol in (" ", PHRASE_BREAK)]
            span_phonemes = span_phonemes[gaps[0] :] if gaps else []
        elif pronunciations.keys() & origins[slice(*span_phonemes[0].span)]:
            raise G2PError(
                f"{text[slice(*span)]!r} has a pronunciation for a part of a word; "
                "give the whole word"
            )
        phonemes += (phoneme._replace(span=span) for phoneme in span_phonemes)
    return phonemes
