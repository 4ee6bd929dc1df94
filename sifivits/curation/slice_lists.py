"""The lists of a folder that `slice` writes. Two of them may be edited, and are only added to."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import atomic_write, read_text
from sifivits.utils.terminal import format_duration, printable

log = logging.getLogger(__name__)

LIST, SEGMENTS = "metadata.csv", "segments.jsonl"
DOUBTFUL, LEFT_OUT = "doubtful.txt", "left_out.txt"
LISTS = (LIST, SEGMENTS, DOUBTFUL, LEFT_OUT)
NOT_FOUND = "Not found in the audio: "
SPEAKER_HEADER = "path|text|speaker"
STATE = ".slice"  # the transcripts so far, and a mark for each version of a file that we wrote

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
    new = records[len(earlier) :]
    doubts = {x["path"]: f"{x['warning']}: {x['text']}" for x in new if "warning" in x}
    doubtful = _append(folder / DOUBTFUL, _lines(folder / DOUBTFUL), doubts)
    rows = _add_rows(folder, new)
    # This comes last, so that after a kill the same command adds the same rows.
    _write(folder / SEGMENTS, [json.dumps(record) for record in records])
    length = format_duration(sum(record["end"] - record["start"] for record in records))
    log.info("%s has %s. All clips last %s.", folder / LIST, counted(len(rows), "row"), length)
    for name, lines, noun in ((LEFT_OUT, notes, "omission"), (DOUBTFUL, doubtful, "doubtful clip")):
        if lines:
            log.info("%s lists %s.", folder / name, counted(len(lines), noun))


def _add_rows(folder: Path, records: list[Record]) -> list[str]:
    """Return all rows. The list gets a speaker column when a script first names speakers."""
    lines = _lines(folder / LIST)
    if SPEAKER_HEADER not in lines[:1] and any("speaker" in record for record in records):
        lines = [SPEAKER_HEADER, *(x + f"|{DEFAULT_SPEAKER}" * (x.count("|") == 1) for x in lines)]
    has_speakers = SPEAKER_HEADER in lines[:1]
    rows = {
        x["path"]: x["text"] + f"|{x.get('speaker', DEFAULT_SPEAKER)}" * has_speakers
        for x in records
    }
    return _append(folder / LIST, lines, rows)[has_speakers:]


def _lines(path: Path) -> list[str]:
    return read_text(path).splitlines() if path.is_file() and path.stat().st_size else []


def _append(path: Path, lines: list[str], rows: dict[str, str]) -> list[str]:
    """Add the rows, given by their clip's path, that the lines lack. Write and return them all."""
    text = "\n".join(lines)
    lines = lines + [f"{clip}|{rest}" for clip, rest in rows.items() if clip not in text]
    if rows or not path.exists():
        _write(path, lines)
    return lines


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
