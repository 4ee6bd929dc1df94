"""Lists whose lines are not delimited columns: JSON Lines, and JSUT's `name:text`."""

import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

from sifivits.data_utils.lists.columns import named_columns, warn_of_unused
from sifivits.data_utils.lists.locating import names_audio
from sifivits.data_utils.lists.rows import PART_OF_A_FILE, Listing
from sifivits.data_utils.lists.tables import TOP_LINES, note_title
from sifivits.utils.errors import UserError

# Not at a drive's colon, as in `C:\`.
_NAMED_TEXT = re.compile(r"(?P<path>(?:[A-Za-z]:[\\/])?+[^:|,;\t]+):(?![\\/])(?P<text>.*)")
_READING = re.compile(r"[,;\t]([^\w,;\t]*+[ぁ-ゖァ-ヶー](?:[ぁ-ゖァ-ヶー]|[^\w,;\t])*+)$")


def read_json_lines(lines: dict[int, str], path: Path) -> Listing:
    records = {number: _record(line) for number, line in lines.items()}
    keys = list(dict.fromkeys(key for record in records.values() for key in record or ()))
    if (columns := named_columns(keys)) is None:
        raise UserError(
            f"{path}: no line is a JSON object with a path and a text. "
            'Write one for each clip, on a line of its own: {"path": "a.wav", "text": "Hello."}.'
        )
    warn_of_unused(keys, columns, str(path))
    listing = Listing("JSON Lines", "speaker" in columns)
    column_of = dict(zip(keys, columns, strict=True))
    for number, record in records.items():
        cells = {column_of[key]: _cell(value) for key, value in (record or {}).items()}
        fault = ""
        if record is None:
            cells, fault = {"path": lines[number][:40]}, "is not a JSON object; mend the line"
        elif record.get("offset"):
            fault = PART_OF_A_FILE
        listing.add(path, number, cells, fault)
    listing.skip_parts_of_files(keys)
    return listing


def read_named_texts(lines: dict[int, str], path: Path, *, with_readings: bool) -> Listing:
    matches = {number: _NAMED_TEXT.fullmatch(_as_typed(line)) for number, line in lines.items()}
    for number in list(itertools.islice(matches, min(TOP_LINES, len(matches) - 1))):
        if matches[number] or names_audio(lines[number], path):
            break
        note_title(path, number, lines[number])
        del matches[number]
    texts = [match["text"] for match in matches.values() if match]
    with_readings |= 2 * sum(bool(_part_reading(text)[1]) for text in texts) > len(texts)
    listing = Listing("name:text,reading" if with_readings else "name:text", has_speakers=False)
    for number, match in matches.items():
        name, text = match.groups() if match else (lines[number], "")
        text, reading = _part_reading(text) if with_readings else (text, "")
        unclear = with_readings and not reading and "," in text
        cells = {"path": name.strip(), "text": text.strip(), "reading": reading}
        listing.add(path, number, cells, "has no reading in kana after its last comma" * unclear)
    return listing


def is_named_text(line: str) -> bool:
    text, _ = _part_reading(_as_typed(line))
    return bool(_NAMED_TEXT.fullmatch(text)) and not {*"|\t"} & {*text}


def _as_typed(line: str) -> str:
    """A spreadsheet takes `name:text` and the reading for cells, and may quote or pad them."""
    cells = re.fullmatch(r'"([^"]*)"([,;\t])"?([^"]*)"?[,;\t]*', line)
    line = "".join(cells.groups()) if cells else line
    bare = line.rstrip(",;\t ")
    return bare if _READING.search(bare) else line


def _part_reading(line: str) -> tuple[str, str]:
    reading = _READING.search(line)
    return (line[: reading.start()], reading[1].strip()) if reading else (line, "")


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _cell(value: Any) -> str:
    """Hugging Face writes audio as `{"path": ...}`."""
    value = value.get("path") if isinstance(value, dict) else value
    if isinstance(value, float):  # pandas writes whole numbers so, and a missing one as NaN
        value = int(value) if value.is_integer() else value if math.isfinite(value) else None
    # Half of a surrogate pair is valid JSON, but no text.
    text = str(value).strip() if type(value) in (str, int, float) else ""
    return text.encode(errors="replace").decode()
