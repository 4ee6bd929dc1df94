"""What a list's columns are: by its header, by the setting, or by what they hold."""

import difflib
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from sifivits.config.schema import ListFormat
from sifivits.text.languages import CODE
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

Columns = tuple[str, ...]

UNUSED = "unused"
PLAIN, SPEAKERS, LJSPEECH = ("path", "text"), ("path", "speaker", "text"), ("path", "raw", "text")
BERT_VITS2 = ("path", "speaker", "language", "text")
CLEANED = (*BERT_VITS2, "phones", "tones", "word2ph")
# The first that a header has is taken, so `id` is the path only if nothing else is.
HEADINGS = {
    "path": (
        *("path", "audio_file", "file_name", "filename", "file", "audio", "wav", "id"),
        *("basepath", "name", "ファイル名"),
    ),
    "speaker": ("speaker", "speaker_name", "speaker_id", "sid", "spk", "spk_id", "話者"),
    "language": ("language", "lang", "locale", "言語"),
    "text": (
        *("text", "transcript", "transcription", "sentence", "normalized_text", "normalised_text"),
        *("normalized_transcription", "normalized", "normalised", "テキスト"),
    ),
}
_PATH_HEADING = re.compile(r"(audio|wav|file)_?(file)?_?(path|name)")
MEND = "Set data.format to vits (path|speaker|text) or ljspeech (id|raw|normalised)."


def named_columns(headings: Sequence[str]) -> Columns | None:
    """None unless the headings name a path and a text."""
    names = ["_".join(heading.lower().replace("-", " ").split()) for heading in headings]
    if not set(names) & set(HEADINGS["path"][:7]):
        names = ["path" if _PATH_HEADING.fullmatch(name) else name for name in names]
    columns = [UNUSED] * len(names)
    for column, known in HEADINGS.items():
        if found := next((name for name in known if name in names), None):
            columns[names.index(found)] = column
    return tuple(columns) if {"path", "text"} <= set(columns) else None


def warn_of_unused(headings: Sequence[str], columns: Columns, place: str) -> None:
    if unused := [name for name, column in zip(headings, columns, strict=True) if column == UNUSED]:
        listed = some_of(repr(name.strip()) for name in unused)
        log.warning(
            "%s: only path, speaker, language and text are read, and not %s.", place, listed
        )


def guess_columns(table: list[list[str]], list_format: ListFormat, path: Path) -> Columns:
    rows = [[cell.strip() for cell in cells] for cells in table if len(cells) > 1]
    tagged = [cells for cells in rows if len(cells) > 3 and CODE.fullmatch(cells[2])]
    # A few codes, as the first words of texts that hold a pipe would be many.
    languages = 2 * len(tagged) > len(rows) and len({cells[2] for cells in tagged}) <= 20
    if list_format == "bert-vits2" or (list_format == "auto" and languages):
        return (
            CLEANED
            if 2 * sum(len(cells) >= len(CLEANED) for cells in rows) > len(rows)
            else BERT_VITS2
        )
    if list_format == "ljspeech":
        return LJSPEECH
    wide = [cells for cells in rows if len(cells) > 2]
    if 2 * len(wide) <= len(rows):
        return PLAIN
    return SPEAKERS if list_format in ("vits", "piper") else _guess_three(wide, path)


def _guess_three(rows: list[list[str]], path: Path) -> Columns:
    sample = [(raw[:200].lower(), text[:200].lower()) for _, raw, text, *_ in rows[:200]]
    alike = sum(
        not text or difflib.SequenceMatcher(None, raw, text).ratio() > 0.6 for raw, text in sample
    )
    if 2 * alike > len(sample):
        return LJSPEECH
    names = {cells[1] for cells in rows}
    doubt = f"{path}: the second column, such as {rows[0][1][:80]!r}, could be a speaker or a text."
    if 2 * len(names) > len(rows):
        if not all(name.isascii() and " " not in name for name in names):
            raise UserError(f"{doubt} {MEND}")
        if len(names) > 1:
            log.warning("%s It is read as the speaker. %s", doubt, MEND)
    return SPEAKERS
