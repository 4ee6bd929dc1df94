"""A row's transcript as a sentence."""

from sifivits.config.schema import Config, DataConfig
from sifivits.data_utils.lists.rows import Phones, Row
from sifivits.text.languages import language_of
from sifivits.text.sounds import UnreadableError

PAD = "_"  # which Bert-VITS2 puts at both ends, where we have marks of our own


def text_to_read(row: Row, data: DataConfig) -> str:
    if row.phones is None or data.frontend != "phonemes":
        return row.text
    pairs = _with_tones(row.phones)
    if len(pairs) > 2 and pairs[0][0] == pairs[-1][0] == PAD:
        pairs = pairs[1:-1]
    toned = data.phoneme_style == "toned"
    return " ".join(f"{phone}:{tone}" if toned else phone for phone, tone in pairs)


def language_of_row(row: Row, config: Config) -> str:
    return language_of(None if config.model.languages == () else row.language, config.data.language)


def _with_tones(columns: Phones) -> list[tuple[str, int]]:
    phones, tones, counts = (column.split() for column in columns)
    if not all(number.isdecimal() and len(number) < 5 for number in tones + counts):
        raise UnreadableError("its tones and word2ph are not all numbers; clean the list again")
    total = sum(map(int, counts))
    if not len(phones) == len(tones) == total:
        raise UnreadableError(
            f"it has {len(phones)} phones, {len(tones)} tones and a word2ph that adds up to "
            f"{total}; clean the list again"
        )
    return list(zip(phones, map(int, tones), strict=True))
