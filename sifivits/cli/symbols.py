"""`sifivits symbols`: a text as the model will get it."""

import logging
from pathlib import Path

from rich.cells import cell_len

from sifivits.config.schema import Config
from sifivits.data_utils.lists.rows import DEFAULT_SPEAKER, Row
from sifivits.data_utils.settling import settle_reading
from sifivits.text.dictionary import extended, read_dictionary
from sifivits.text.languages import language_of
from sifivits.text.lexicon import Entry
from sifivits.text.reader import Reader
from sifivits.text.sounds import UnreadableError
from sifivits.text.words import Word, words_of
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


def read_as_config(
    config: Config, carried: list[Entry], text: str, language: str | None, dictionary: Path | None
) -> list[Word]:
    """What the config leaves to the corpus is told from this one text."""
    data = settle_reading(config, [Row(Path(), 1, "", DEFAULT_SPEAKER, text)]).data
    own = read_dictionary(Path(data.dictionary), data) if data.dictionary else carried
    reader = Reader(data, extended(own, dictionary, data))
    try:
        return words_of(reader.read(text, language_of(language, data.language)))
    except UnreadableError as error:
        raise UserError(f"The text cannot be read: {error}.") from error


def print_words(words: list[Word]) -> None:
    """One to a line. The symbols are written as `[[ ]]` and a dictionary take them."""
    if not words:
        raise UserError("The text gives no symbols. Give some words.")
    width = max(cell_len(word.text) for word in words) + 2
    every = [(s, tone) for word in words for s, tone in zip(word.symbols, word.tones, strict=True)]
    gap = " " if any(tone or len(symbol) > 1 for symbol, tone in every) else ""
    for word in words:
        pairs = zip(word.symbols, word.tones, strict=True)
        written = gap.join(f"{symbol}:{tone}" if tone else symbol for symbol, tone in pairs)
        print(word.text + " " * (width - cell_len(word.text)) + written)
    if unknown := sorted({symbol for word in words for symbol in word.unknown}):
        listed = some_of(map(repr, unknown), limit=20)
        log.warning("This voice was not trained on %s, so it leaves them out.", listed)
