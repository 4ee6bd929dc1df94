"""Reading a list of clips: which audio, by whom, saying what."""

import contextlib
import csv
import difflib
import logging
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sifivits.config.schema import ListFormat
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_text

log = logging.getLogger(__name__)

DEFAULT_SPEAKER = "default"
AUDIO_FOLDERS = ("", "wavs", "wav")
NOT_FOUND = "is not beside the list, in its wavs/, or in the working directory"
AUDIO_EXTENSIONS = ("", ".wav", ".flac", ".WAV", ".FLAC")

PLAIN, SPEAKERS, LJSPEECH = ("path", "text"), ("path", "speaker", "text"), ("path", "raw", "text")
# The first that a header has is taken, so `id` is the path only if nothing else is.
HEADINGS = {
    "path": ("path", "audio_file", "file_name", "filename", "file", "audio", "wav", "id"),
    "speaker": ("speaker", "speaker_name", "speaker_id", "sid", "spk", "spk_id"),
    "text": ("text", "transcript", "transcription", "sentence"),
}


@dataclass(frozen=True)
class Row:
    filelist: Path
    line: int
    path: str  # as the list writes it
    speaker: str
    text: str

    def __str__(self) -> str:
        return f"{self.filelist}:{self.line}: {self.path}"


class Skipped(NamedTuple):
    row: Row
    reason: str  # reads on from the path: "is silent"

    def as_json(self) -> dict[str, str | int]:
        row = self.row
        return {
            "list": str(row.filelist),
            "line": row.line,
            "path": row.path,
            "reason": self.reason,
        }


class Filelist(NamedTuple):
    rows: list[Row]
    skipped: list[Skipped]
    columns: tuple[str, ...]


def read_filelist(path: Path, list_format: ListFormat = "auto") -> Filelist:
    # Not splitlines(), which also breaks at characters that a transcript may hold.
    numbered = enumerate(read_text(path).split("\n"), start=1)
    lines = {number: line for number, line in numbered if line.strip("|,; \t")}
    if not lines:
        raise UserError(f"{path}: the list is empty. Write one `path|text` line for each clip.")
    delimiter = _find_delimiter(list(lines.values()), path)
    table = {number: _split(line, delimiter) for number, line in lines.items()}
    _drop_empty_columns(table)
    columns = _take_header(table, path) or _guess_columns(list(table.values()), list_format, path)
    _check_width(table, columns, delimiter, path)

    listing = Filelist([], [], columns)
    for number, fields in table.items():
        if columns[-1] == "text":  # the text may itself hold the delimiter
            last = len(columns) - 1
            fields = [*fields[:last], delimiter.join(fields[last:])] if fields[last:] else fields
        cells = {column: field.strip() for column, field in zip(columns, fields, strict=False)}
        speaker = unicodedata.normalize("NFC", cells.get("speaker", DEFAULT_SPEAKER))
        text = cells.get("text") or cells.get("raw", "")
        row = Row(path, number, cells.get("path", ""), speaker, text)
        if text and speaker and row.path and len(fields) <= len(columns):
            listing.rows.append(row)
        else:
            listing.skipped.append(Skipped(row, f"is not a whole `{'|'.join(columns)}` row"))
    texts = {row.text for row in listing.rows}
    if 3 * len(texts) <= len(listing.rows) and not any(" " in text for text in texts):
        log.warning("%s: the texts are only %s. Is a column missing?", path, some_of(sorted(texts)))
    return listing


def find_audio(row: Row) -> Path | None:
    return next((path for path in _candidates(row) if os.path.isfile(path)), None)  # noqa: PTH113


def _candidates(row: Row) -> Iterator[Path]:
    written = row.path.replace("\\", "/")
    spellings = [row.path, written, *(unicodedata.normalize(f, written) for f in ("NFC", "NFD"))]
    for folder in (*(row.filelist.parent / name for name in AUDIO_FOLDERS), Path()):
        for name in dict.fromkeys(spellings):
            for extension in AUDIO_EXTENSIONS:
                yield folder / (name + extension)


def _find_delimiter(lines: list[str], path: Path) -> str:
    """Pipes or tabs if most rows have them. Otherwise what follows the path: `,` or `;`."""
    for delimiter in "|\t":
        if 2 * sum(delimiter in line for line in lines) >= len(lines):
            return delimiter
    firsts = [mark for line in lines if (mark := next((c for c in line if c in "|,;"), None))]
    if not firsts:
        raise UserError(f"{path}: no line has a text after its path. Write each as `path|text`.")
    return max("|,;", key=firsts.count)


def _split(line: str, delimiter: str) -> list[str]:
    """Spreadsheets quote cells. In a pipe list a quote is the text's, unless the path has one."""
    fields = line.split(delimiter)
    if delimiter != "|" or line.startswith('"'):
        with contextlib.suppress(csv.Error):  # not a spreadsheet's quoting, so the text's own
            fields = next(csv.reader([line], delimiter=delimiter, strict=True))
    return fields


def _drop_empty_columns(table: dict[int, list[str]]) -> None:
    """Those at the end of every row, which a spreadsheet or a closing delimiter leaves."""
    filled = (i for fields in table.values() for i, field in enumerate(fields) if field.strip())
    width = max(filled, default=0) + 1
    for fields in table.values():
        del fields[width:]


def _check_width(
    table: dict[int, list[str]], columns: tuple[str, ...], delimiter: str, path: Path
) -> None:
    """A few texts may hold the delimiter. If most seem to, it is really another column."""

    def is_cell(field: str) -> bool:
        punctuation = delimiter in ",;" and field.startswith(" ")
        return bool(field) and not punctuation

    wide = [
        str(line) for line, fields in table.items() if any(map(is_cell, fields[len(columns) :]))
    ]
    if 2 * len(wide) > len(table):
        raise UserError(
            f"{path}:{wide[0]}: most rows have more columns than `{'|'.join(columns)}`. "
            "Remove the others, or add a header row that names the path, speaker and text."
        )
    if wide and columns[-1] == "text":
        log.warning("%s: the text keeps a delimiter on line %s.", path, some_of(wide))


def _take_header(table: dict[int, list[str]], path: Path) -> tuple[str, ...] | None:
    """Remove a header row from the top of the table, and give the columns that it names."""
    for number in list(table)[:5]:
        headings = ["_".join(cell.lower().split()) for cell in table[number]]
        columns = ["unused"] * len(headings)
        for column, names in HEADINGS.items():
            if found := next((name for name in names if name in headings), None):
                columns[headings.index(found)] = column
        if "path" in columns and "text" in columns:
            del table[number]
            if unused := [h for h, c in zip(headings, columns, strict=True) if c == "unused"]:
                log.warning(
                    "%s:%d: only path, speaker and text are read, and not %s.",
                    *(path, number, some_of(map(repr, unused))),
                )
            return tuple(columns)
    return None


def _guess_columns(table: list[list[str]], list_format: ListFormat, path: Path) -> tuple[str, ...]:
    if list_format == "ljspeech":
        return LJSPEECH
    rows = [[field.strip() for field in fields] for fields in table if len(fields) > 1]
    wide = [fields for fields in rows if len(fields) > 2]
    if 2 * len(wide) <= len(rows):
        return PLAIN
    if list_format == "vits":
        return SPEAKERS
    sample = wide[:200]
    alike = sum(
        not text or difflib.SequenceMatcher(None, raw.lower(), text.lower()).ratio() > 0.6
        for _, raw, text, *_ in sample
    )
    if 2 * alike > len(sample):
        return LJSPEECH
    names = {fields[1] for fields in wide}
    if 2 * len(names) <= len(wide) or all(name.isascii() and " " not in name for name in names):
        return SPEAKERS
    raise UserError(
        f"{path}: the second column, such as {wide[0][1]!r}, could be a speaker or a text. "
        "Set data.format to vits (path|speaker|text) or ljspeech (id|raw|normalised)."
    )
