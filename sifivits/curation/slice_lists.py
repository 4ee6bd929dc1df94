"""The lists of a folder that `slice` writes. Two of them may be edited, and are only added to."""

import csv
import hashlib
import io
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sifivits.data_utils.filelists.delimited import read_table
from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER, Filelist
from sifivits.utils.delimiters import detect_delimiter
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import atomic_write, read_text
from sifivits.utils.terminal import format_duration, printable

log = logging.getLogger(__name__)

LIST, SEGMENTS = "metadata.csv", "segments.jsonl"
DOUBTFUL, LEFT_OUT = "doubtful.txt", "left_out.txt"
LISTS = (LIST, SEGMENTS, DOUBTFUL, LEFT_OUT)
NOT_FOUND = "Not found in the audio: "
STATE = ".slice"  # the transcripts, the main speaker, and a mark for each file that we wrote

Record = dict[str, Any]  # a line of segments.jsonl


def write_lists(
    folder: Path, records: list[Record], earlier: list[Record], notes: list[str]
) -> None:
    _check_not_edited(folder)
    _write(folder / LEFT_OUT, list(map(printable, notes)))
    if not records:
        raise UserError(
            f"No clip could be cut. {folder / LEFT_OUT} shows what was heard. "
            "Check that the recordings have speech without music, and that the script and "
            "--language belong to them."
        )
    # A list that was deleted is written again, but a line that was deleted stays deleted.
    new = {name: records[len(earlier) * (folder / name).exists() :] for name in (LIST, DOUBTFUL)}
    rows, doubtful = _rows_with(folder / LIST, new[LIST]), _lines(folder / DOUBTFUL)
    listed = "\n".join(doubtful)
    doubts = (x for x in new[DOUBTFUL] if "warning" in x and x["path"] not in listed)
    doubtful += [f"{x['path']}|{x['warning']}: {x['text']}" for x in doubts]
    for name, lines in ((DOUBTFUL, doubtful), (LIST, rows)):
        if not (folder / name).exists() or lines != _lines(folder / name):
            _write(folder / name, lines)
    # This comes last, so that after a kill the same command adds the same rows.
    _write(folder / SEGMENTS, [json.dumps(record) for record in records])
    length = format_duration(sum(record["end"] - record["start"] for record in records))
    log.info("%s has %s, which last %s.", folder, counted(len(records), "clip"), length)
    for name, lines, noun in ((LEFT_OUT, notes, "omission"), (DOUBTFUL, doubtful, "doubtful clip")):
        if lines:
            log.info("%s lists %s.", folder / name, counted(len(lines), noun))


def _rows_with(path: Path, records: list[Record]) -> list[str]:
    """Add the records that the filelist lacks, in the columns that the user may have given it."""
    lines = _lines(path)
    listed = "\n".join(lines)
    if not (records := [record for record in records if record["path"] not in listed]):
        return lines
    old = _parsed(lines, path)
    columns, delimiter = old.form.split("|"), detect_delimiter(lines) or "|"
    if not old.has_speakers and any("speaker" in record for record in records):
        rows = [line for line in lines if line.strip() and line != old.form]
        columns.append("speaker")
        lines = [delimiter.join(columns), *(row + delimiter + DEFAULT_SPEAKER for row in rows)]
    for record in records:
        cells = {"raw": record["text"], "speaker": DEFAULT_SPEAKER} | record
        lines.append(_joined([cells.get(column, "") for column in columns], delimiter))
    expected = [(row.path, row.text, row.speaker) for row in old.rows]
    expected += [(x["path"], x["text"], x.get("speaker", DEFAULT_SPEAKER)) for x in records]
    if old.rows and [(x.path, x.text, x.speaker) for x in _parsed(lines, path).rows] != expected:
        raise UserError(
            f"{path} is in a form to which the new rows cannot be added. Save it as lines of "
            "`path|text`, or slice into a new folder."
        )
    return lines


def _parsed(lines: list[str], path: Path) -> Filelist:
    numbered = enumerate(lines, start=1)
    rows = {n: line for n, line in numbered if line.strip() and not line.startswith("#")}
    return read_table(rows, path, "auto") if rows else Filelist("path|text", False)


def _joined(cells: list[str], delimiter: str) -> str:
    if delimiter == "|":  # no text has a pipe, so nothing needs quotes
        return "|".join(cells)
    csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="").writerow(cells)
    return line.getvalue()


def _lines(path: Path) -> list[str]:
    return read_text(path).splitlines() if path.is_file() and path.stat().st_size else []


def earlier_notes(folder: Path, records: list[Record]) -> list[str]:
    """What was left out of the recordings that this command does not cut again."""
    marks = {f" of {Path(record['source']).name}: " for record in records}
    marks |= {NOT_FOUND} if records else set()
    return [line for line in _lines(folder / LEFT_OUT) if any(mark in line for mark in marks)]


def read_records(folder: Path) -> list[Record]:
    path = folder / SEGMENTS
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def _write(path: Path, lines: Sequence[str]) -> None:
    content = "".join(f"{line}\n" for line in lines).encode(errors="replace")
    for target, written in ((_mark(path, content), b""), (path, content)):
        with atomic_write(target) as file:
            file.write(written)


def may_be_written(path: Path) -> bool:
    """Two lists are only added to, so the user may edit them. The others must be unchanged."""
    if path.name in (LIST, DOUBTFUL) and (path.parent / SEGMENTS).is_file():
        return True
    return _mark(path, path.read_bytes()).exists()


def _check_not_edited(folder: Path) -> None:
    """The command has checked this at its start, but transcribing may have taken hours."""
    for path in (folder / name for name in LISTS):
        if path.is_file() and path.stat().st_size and not may_be_written(path):
            raise UserError(
                f"{path} was edited meanwhile, so it is not replaced. "
                "Rename that file, and run the same command again."
            )


def _mark(path: Path, content: bytes) -> Path:
    return path.parent / STATE / f"{path.name}.{_hash(content)}"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
