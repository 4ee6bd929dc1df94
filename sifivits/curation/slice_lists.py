"""The lists of a folder that `slice` writes. The user may edit them, so they are only added to."""

import csv
import io
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sifivits.data_utils.filelists.formats import read_rows
from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER, Filelist
from sifivits.utils.delimiters import detect_delimiter
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import read_text, write_text
from sifivits.utils.terminal import format_duration

log = logging.getLogger(__name__)

LIST, SEGMENTS = "metadata.csv", "segments.jsonl"
DOUBTFUL, LEFT_OUT = "doubtful.txt", "left_out.txt"
LISTS = (LIST, SEGMENTS, DOUBTFUL, LEFT_OUT)
STATE = ".slice"  # holds the transcripts and the main speaker, and marks the folder as ours


class Record(NamedTuple):
    """A line of segments.jsonl."""

    path: str
    source: str
    hash: str
    start: float
    end: float
    text: str
    warning: str = ""
    speaker: str = ""


def read_records(folder: Path) -> list[Record]:
    try:
        return [Record(**json.loads(line)) for line in read_lines(folder / SEGMENTS) if line]
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{folder / SEGMENTS} has a line that slice did not write. Undo the change to that "
            "file, or slice into a new folder."
        ) from error


def write_lists(
    folder: Path, *, earlier: list[Record], new: list[Record], notes: list[str]
) -> None:
    _write(folder / LEFT_OUT, notes)
    if not (records := earlier + new):
        raise UserError(
            f"No clip could be cut. {folder / LEFT_OUT} shows what was heard. "
            "Check that the recordings have speech without music, and that the script and "
            "--language belong to them."
        )

    def unlisted(name: str) -> list[Record]:
        """A list that was deleted is written again, but a line that was deleted stays deleted."""
        listed = "\n".join(read_lines(folder / name))
        return [x for x in (new if (folder / name).exists() else records) if x.path not in listed]

    rows, doubtful = _rows_with(folder / LIST, unlisted(LIST)), read_lines(folder / DOUBTFUL)
    doubtful += [f"{x.path}|{x.warning}: {x.text}" for x in unlisted(DOUBTFUL) if x.warning]
    _write(folder / DOUBTFUL, doubtful)
    _write(folder / LIST, rows)
    # This comes last, so that after a kill the same command adds the same rows.
    added = [json.dumps({key: x for key, x in row._asdict().items() if x != ""}) for row in new]
    _write(folder / SEGMENTS, read_lines(folder / SEGMENTS) + added)
    length = format_duration(sum(record.end - record.start for record in records))
    log.info("%s has %s, which last %s.", folder, counted(len(records), "clip"), length)
    for name, lines, noun in ((LEFT_OUT, notes, "omission"), (DOUBTFUL, doubtful, "doubtful clip")):
        if lines:
            log.info("%s lists %s.", folder / name, counted(len(lines), noun))


def _rows_with(path: Path, records: list[Record]) -> list[str]:
    """Add the records to the filelist's lines, in the columns that the user may have given it."""
    lines = read_lines(path)
    if not records:
        return lines
    old = read_rows(path) if "".join(lines).strip() else Filelist("path|text", False)
    columns, delimiter = old.form.split("|"), detect_delimiter(lines) or "|"
    if not old.has_speakers and any(record.speaker for record in records):
        rows = [line for line in lines if line.strip() and line != old.form]
        columns.append("speaker")
        lines = [delimiter.join(columns), *(row + delimiter + DEFAULT_SPEAKER for row in rows)]
    records = [record._replace(speaker=record.speaker or DEFAULT_SPEAKER) for record in records]
    for record in records:
        cells = record._asdict() | {"raw": record.text}
        lines.append(_joined([cells.get(column, "") for column in columns], delimiter))
    if old.rows:
        _write(draft := path.parent / STATE / LIST, lines)
        expected = [(x.path, x.text, x.speaker) for rows in (old.rows, records) for x in rows]
        if [(x.path, x.text, x.speaker) for x in read_rows(draft).rows] != expected:
            raise UserError(
                f"{path} is in a form to which the new rows cannot be added. Save it as lines of "
                "`path|text`, or slice into a new folder."
            )
    return lines


def _joined(cells: list[str], delimiter: str) -> str:
    if delimiter == "|":  # no text has a pipe, so nothing needs quotes
        return "|".join(cells)
    csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="").writerow(cells)
    return line.getvalue()


def read_lines(path: Path) -> list[str]:
    """`splitlines` would also split at characters that a transcript may contain."""
    text = read_text(path) if path.is_file() else ""
    return text.removesuffix("\n").split("\n") if text else []


def _write(path: Path, lines: Sequence[str]) -> None:
    if not path.exists() or lines != read_lines(path):
        write_text(path, "".join(f"{line}\n" for line in lines))
