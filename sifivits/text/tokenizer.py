"""Turning any text into the token sequences that one voice can speak."""

import functools
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from sifivits.config.schema import G2P_FRONTENDS, Config
from sifivits.text.bert import BertEncoder
from sifivits.text.frontends.base import G2PError, Phoneme, Sentence, Span, is_pause, splice
from sifivits.text.frontends.espeak import placeholder_for
from sifivits.text.languages import base_language, language_of
from sifivits.text.lexicon import DictionaryEntry, in_languages
from sifivits.text.normalization.say_as import spoken_as
from sifivits.text.phonemizer import Phonemizer
from sifivits.text.segments import TextSegment, plain_segments, split_text
from sifivits.text.sentences import INLINE, cap_length, split_sentences
from sifivits.text.skipped import note_skipped
from sifivits.text.ssml import Break
from sifivits.text.symbols import SymbolTable, TokenSequence
from sifivits.text.words import words_of
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

NEAREST_MARK = {"?": ".", "!": ".", ";": ",", ":": ","}
# Each sound, and then the sounds that may stand in for it, the nearest first. ç starts with a c.
_SOUNDS = (
    "ʁɹr ʀɹr rɹ ɹrɾ ɾrd cʃk xkh χxk ɣɡ βbv ʋv ɥw ʝj ʎj ɲn ɕʃ ʂʃ ʑʒ ʐʒ ɦh θs ðd \u0303n "
    "yu ʏʊ øɜe œɜɛ ɨɪi ɒɔ æɛa ʌa ɜəe ɚə ᵻɪi ɪi ʊu"
)
NEAREST_SOUNDS = {sounds[0]: sounds[1:] for sounds in _SOUNDS.split()}
_WORDS = re.compile(r"""[^\s"“„«¡¿(](?:.*[^\s.,;:!?…"”“»)])?""")  # without the marks around them
_STAND_IN = "Qxqx"  # a word that no rule rewrites

Result = TypeVar("Result")


class UnspeakableError(UserError):
    """The voice cannot speak this text."""


class NothingToSayError(UnspeakableError):
    """The text has no sound that the voice can make."""


class TokenizedSentence(NamedTuple):
    segment: TextSegment
    sentence: Sentence  # has only the phonemes that are in `sequences`
    sequences: list[tuple[Sequence[Phoneme], TokenSequence]]  # several if the sentence is long


class Tokenizer:
    def __init__(
        self,
        config: Config,
        symbols: SymbolTable,
        dictionary: Iterable[DictionaryEntry] = (),
        device: str = "cpu",
        *,
        skip_unknown: bool = False,
        knows_questions: bool = True,
    ) -> None:
        """With `skip_unknown`, a word that the voice cannot speak at all is left out."""
        self._skip_unknown, self._knows_questions = skip_unknown, knows_questions
        self.languages = config.model.languages or (config.data.language,)
        data = config.data.model_copy(update={"normalize": bool(config.data.normalize)})
        entries = in_languages(list(dictionary), self.languages)
        known = symbols or None  # `sifivits symbols` has no table for a config
        self.phonemizer = Phonemizer(data, entries, skip_unknown=skip_unknown, known=known)
        self.normalizes = self.phonemizer.normalizer is not None
        self.symbols, self._data, self._device = symbols, config.data, device

    def language(self, tag: str | None) -> str:
        """Find the voice's closest language to a BCP 47 tag. None gives its main language."""
        if language := self._trained_language(tag):
            return language
        raise UnspeakableError(
            f"language: this voice was not trained on {tag!r}. It has {some_of(self.languages)}."
        )

    def split(
        self, text: str | Iterable[str], language: str | None, *, reads_italics: bool = False
    ) -> Iterator[TextSegment | Break]:
        language = self.language(language)
        return split_text(text, language, reads_markup=self.normalizes, reads_italics=reads_italics)

    def phonemize(self, segment: TextSegment, language: str | None = None) -> Sentence:
        """The words in a <lang> tag are read on their own, and then put into their sentence."""
        language, inserted = self._language_of(segment, language), dict[Span, list[Phoneme]]()
        for span, part, tag in self._foreign_parts(segment, language):
            phonemes = self._read(self.phonemizer.phonemize, part, tag).phonemes
            inserted[span] = [self._foreign(phoneme, span[0]) for phoneme in phonemes]
        given = {span: placeholder_for([x.symbol for x in own]) for span, own in inserted.items()}
        sentence = self._read(self.phonemizer.phonemize, segment, language, given)
        for span, own in inserted.items():
            sentence = replace(sentence, phonemes=tuple(splice(sentence.phonemes, span, own)))
        return sentence

    def normalize(self, segment: TextSegment, language: str | None = None) -> str:
        language, step = self._language_of(segment, language), self.phonemizer.normalize
        runs = list(self._foreign_parts(segment, language))
        text = self._read(step, segment, language, {span: _STAND_IN for span, _, _ in runs}).text
        for _, part, tag in runs:
            text = text.replace(_STAND_IN, self._read(step, part, tag).text, 1)
        return text

    def tokenize(
        self, segments: Iterable[TextSegment | Break], language: str | None = None
    ) -> Iterator[TokenizedSentence | Break]:
        """Symbols that the voice lacks are left out, with one warning at the end."""
        unknown, has_text, has_speech = set[str](), False, False
        for segment in segments:
            if isinstance(segment, Break):
                yield segment
                continue
            sentence = self.phonemize(segment, language)
            sentence = self._with_known_marks(sentence) if self.normalizes else sentence
            unknown.update(symbol for symbol in sentence.symbols if symbol not in self.symbols)
            self._check_words(sentence)
            tokenized = self.tokenize_sentence(segment, self.symbols.known(sentence))
            has_text, has_speech = True, has_speech or bool(tokenized.sequences)
            yield tokenized
        note_skipped(sorted(unknown))
        if not has_text:
            raise NothingToSayError("There is no text to speak. Give some text.")
        listed = some_of(map(repr, sorted(unknown)), limit=20)
        if not has_speech:
            cause = f"It does not know {listed}" if unknown else "The text gives no phonemes"
            raise NothingToSayError(
                f"This voice can speak nothing of the text. {cause}. "
                "Write the text like the voice's training transcripts."
            )
        if unknown:
            log.warning("This voice was not trained on %s, so it leaves them out.", listed)

    def tokenize_transcript(
        self, text: str, language: str | None = None
    ) -> list[TokenizedSentence]:
        """A transcript is plain text: it has no SSML."""
        segments = plain_segments(split_sentences(text, self.language(language)))
        sentences = self.tokenize(segments, language)
        return [sentence for sentence in sentences if isinstance(sentence, TokenizedSentence)]

    @functools.cached_property
    def _bert(self) -> BertEncoder | None:
        return BertEncoder(self._data, self._device) if self._data.context_model else None

    def _trained_language(self, tag: str | None) -> str | None:
        languages = (self._data.language, *self.languages)
        exact = (language for language in languages if language_of(tag, language) == language)
        related = (x for x in languages if base_language(x) == base_language(tag or ""))
        return next(itertools.chain(exact, related), None)

    def _language_of(self, segment: TextSegment, default: str | None) -> str:
        """A sentence that is all in one <lang> tag has that language, if the voice knows it."""
        tag, *others = {markup.language for markup in segment.markup} or {None}
        own = self._trained_language(tag) if tag and not others else None
        return own or self.language(segment.language or default)

    def _foreign_parts(
        self, segment: TextSegment, language: str
    ) -> Iterator[tuple[Span, TextSegment, str]]:
        """Yield each part that a <lang> tag puts in another language, with that language."""
        end = 0
        for tag, run in itertools.groupby(markup.language for markup in segment.markup):
            start, end = end, end + len(list(run))
            own = tag and (self._trained_language(tag) or language_of(tag, language))
            if own and own != language and (words := _WORDS.search(segment.text, start, end)):
                yield words.span(), TextSegment(words[0], segment.markup[slice(*words.span())]), own

    def _foreign(self, phoneme: Phoneme, offset: int) -> Phoneme:
        """A sound that the voice has not learnt becomes the nearest sound that it has."""
        symbol, (start, end) = phoneme.symbol, phoneme.span
        if symbol not in self.symbols and self._data.frontend in G2P_FRONTENDS:
            symbol = next((x for x in NEAREST_SOUNDS.get(symbol, "") if x in self.symbols), symbol)
        return Phoneme(symbol, phoneme.tone, (offset + start, offset + end))

    def _read(
        self,
        step: Callable[..., Result],
        segment: TextSegment,
        language: str,
        foreign: dict[Span, str] | None = None,
    ) -> Result:
        given = dict(foreign or {})
        try:
            given |= dict(_say_as_words(segment, language, given))
            links = self._wiki_links(segment, language)
            given |= {span: words for span, words in links if not _overlaps(*span, given)}
            return step(segment.text, language, given)
        except G2PError as error:
            raise UnspeakableError(f"The text cannot be read: {error}.") from error

    def _wiki_links(self, segment: TextSegment, language: str) -> Iterator[tuple[Span, str]]:
        """Yield the words of each `[[page]]` or `[[page|label]]` that is no pronunciation."""
        for link in INLINE.finditer(segment.text) if self.normalizes else ():
            words = re.sub("[#_]", " ", link[1].rpartition("|")[2]).strip()
            is_phoneme_tag = segment.markup[link.start()].written is not None
            if not is_phoneme_tag and self.phonemizer.frontend(language).is_spelling(words):
                yield link.span(), words

    def _with_known_marks(self, sentence: Sentence) -> Sentence:
        """A mark that the voice has not learnt becomes the nearest mark that it has."""

        def known(mark: str) -> str:
            is_learnt = mark in self.symbols and (mark != "?" or self._knows_questions)
            nearest = NEAREST_MARK.get(mark, mark)
            return nearest if not is_learnt and nearest in self.symbols else mark

        phonemes = (phoneme._replace(symbol=known(phoneme.symbol)) for phoneme in sentence.phonemes)
        return replace(sentence, phonemes=tuple(phonemes))

    def _check_words(self, sentence: Sentence) -> None:
        if self._skip_unknown:
            return
        for word in words_of(sentence, self.symbols):
            spoken = [symbol for symbol in word.symbols if not is_pause(symbol)]
            if spoken and set(spoken) <= set(word.unknown) and any(map(str.isalnum, word.text)):
                raise UnspeakableError(
                    f"This voice cannot speak the word {word.text[:80]!r}, because it does not "
                    f"know {some_of(map(repr, dict.fromkeys(spoken)))}. Write the word like the "
                    "voice's training transcripts, remove it, or restart with --skip-unknown."
                )

    def tokenize_sentence(self, segment: TextSegment, sentence: Sentence) -> TokenizedSentence:
        symbols = sentence.symbols
        cuts = [cut for cut in cap_length(symbols) if not all(map(is_pause, symbols[cut]))]
        features = self._bert.encode([sentence.text])[0] if self._bert and cuts else None
        parts = [replace(sentence, phonemes=sentence.phonemes[cut]) for cut in cuts]
        kept = tuple(phoneme for part in parts for phoneme in part.phonemes)
        sequences = [(x.phonemes, self.symbols.tokens(x, self.languages, features)) for x in parts]
        return TokenizedSentence(segment, replace(sentence, phonemes=kept), list(sequences))


def token_sequences(sentences: Iterable[TokenizedSentence | Break]) -> list[TokenSequence]:
    spoken = (sentence for sentence in sentences if isinstance(sentence, TokenizedSentence))
    return [tokens for sentence in spoken for _, tokens in sentence.sequences]


def _say_as_words(
    segment: TextSegment, language: str, taken: Iterable[Span]
) -> Iterator[tuple[Span, str]]:
    """Yield the words that SSML's `say-as` and `sub` put in place of their text."""
    end = 0
    for say_as, run in itertools.groupby(markup.say_as for markup in segment.markup):
        start, end = end, end + len(list(run))
        if say_as and not _overlaps(start, end, taken):
            words = segment.text[start:end].rstrip()
            yield (start, start + len(words)), spoken_as(words, say_as, language)


def _overlaps(start: int, end: int, spans: Iterable[Span]) -> bool:
    return any(left < end and start < right for left, right in spans)
