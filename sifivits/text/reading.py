"""Any text as the pieces that one voice can speak."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence

from sifivits.config.schema import Config, DataConfig
from sifivits.text.language_model import LanguageModel
from sifivits.text.languages import language_of
from sifivits.text.lexicon import Entry, in_languages
from sifivits.text.reader import Reader
from sifivits.text.sentences import cap_length, split_sentences
from sifivits.text.sounds import Sentence, UnreadableError
from sifivits.text.symbols import Piece, SymbolTable
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


class UnspeakableError(UserError):
    """Nothing of the text can be spoken."""


class VoiceReader:
    def __init__(
        self,
        data: DataConfig,
        symbols: SymbolTable,
        *,
        languages: Sequence[str] = (),
        dictionary: Iterable[Entry] = (),
        device: str = "cpu",
    ) -> None:
        self.languages = tuple(languages) or (data.language,)
        self.reader = Reader(data, in_languages(dictionary, self.languages))
        self.symbols, self._device = symbols, device

    @functools.cached_property
    def _model(self) -> LanguageModel | None:
        data = self.reader.data
        return LanguageModel(data, self._device) if data.context_model else None

    @classmethod
    def of(
        cls,
        config: Config,
        symbols: SymbolTable,
        dictionary: Iterable[Entry] = (),
        device: str = "cpu",
    ) -> "VoiceReader":
        languages = config.model.languages or ()
        return cls(config.data, symbols, languages=languages, dictionary=dictionary, device=device)

    def language(self, tag: str | None) -> str:
        for own in (self.reader.data.language, *self.languages):
            if language_of(tag, own) == own:
                return own
        raise UnspeakableError(
            f"language: this voice was not trained on {tag!r}. It has {some_of(self.languages)}."
        )

    def sentences(self, text: str, language: str | None = None) -> list[Sentence]:
        code = self.language(language)
        try:
            return [self.reader.read(sentence, code) for sentence in split_sentences(text)]
        except UnreadableError as error:
            raise UnspeakableError(f"The text cannot be read: {error}.") from error

    def pieces(self, text: str, language: str | None = None) -> list[Piece]:
        """One for each sentence. Symbols that the voice lacks are left out, with one warning."""
        if not text.strip():
            raise UnspeakableError("There is no text to speak. Give some.")
        sentences = self.sentences(text, language)
        unknown = sorted({s for each in sentences for s in each.symbols if s not in self.symbols})
        pieces = [piece for sentence in sentences for piece in self._pieces_of(sentence)]
        listed = some_of(map(repr, unknown), limit=20)
        if not pieces:
            found = f"It does not know {listed}" if unknown else "It gives no symbols"
            raise UnspeakableError(
                f"This voice can speak nothing of the text. {found}. "
                "Write it like the voice's training transcripts."
            )
        if unknown:
            log.warning("This voice was not trained on %s, so they are left out.", listed)
        return pieces

    def _pieces_of(self, sentence: Sentence) -> Iterator[Piece]:
        known = self.symbols.known(sentence)
        symbols = known.symbols
        cuts = [cut for cut in cap_length(symbols) if "".join(symbols[cut]).strip()]
        states = self._model.read([known.text])[0] if self._model and cuts else None
        for cut in cuts:
            part = Sentence(known.text, known.language, known.sounds[cut])
            yield self.symbols.piece(part, self.languages, states)
