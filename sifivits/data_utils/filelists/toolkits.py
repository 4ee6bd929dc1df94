"""The filelists that have no columns: JSON Lines, Kaldi, Festvox, and the `name:text` of JSUT."""

import itertools
import json
import math
import re
from pathlib import Path
from typing import Any

from sifivits.data_utils.filelists.audio_paths import names_audio
from sifivits.data_utils.filelists.delimited import (
    TOP_LINES,
    mostly,
    named_columns,
    note_title,
    warn_of_unused,
)
from sifivits.data_utils.filelists.rows import PART_OF_A_FILE, Filelist
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_text

IS_COMMAND = "is a command, which is never run; name the audio file in wav.scp"
NO_READING = "has no reading in kana after its last comma"
# The colon of a Windows drive, as in `C:\`, does not end the name.
_NAMED_TEXT = re.compile(r"(?P<path>(?:[A-Za-z]:[\\/])?+[^:|,;\t]+):(?![\\/])(?P<text>.*)")
_KANA = re.compile(r"[,;\t]([^\w,;\t]*+[ぁ-ゖァ-ヶー](?:[ぁ-ゖァ-ヶー]|[^\w,;\t])*+)$")
FESTVOX_LINE = re.compile(r'\s*\(\s*(?P<path>[^\s"]+)\s+"(?P<text>.*)"\s*\)\s*')


def read_festvox(lines: dict[int, str], path: Path) -> Filelist:
    filelist = Filelist('( name "text" )', has_speakers=False)
    for number, line in lines.items():
        match = FESTVOX_LINE.fullmatch(line)
        name, text = match.groups() if match else (line, "")
        filelist.add(path, number, {"path": name, "text": text.replace('\\"', '"').strip()})
    return filelist


def is_kaldi(path: Path) -> bool:
    return path.name == "text" and path.with_name("wav.scp").is_file()


def read_kaldi(lines: dict[int, str], path: Path, encoding: str | None) -> Filelist:
    files, speakers, segments = (
        dict(map(_pair, read_text(table, encoding).split("\n"))) if table.is_file() else {}
        for table in map(path.with_name, ("wav.scp", "utt2spk", "segments"))
    )
    # Kaldi's way to name no speakers is to give each utterance its own.
    has_speakers = any(name != speaker for name, speaker in speakers.items())
    filelist = Filelist("Kaldi's text and wav.scp", has_speakers)
    for number, line in lines.items():
        name, text = _pair(line)
        cells = {"path": files.get(name, name), "text": text}
        cells |= {"speaker": speakers.get(name, "")} if has_speakers else {}
        fault = IS_COMMAND if cells["path"].endswith("|") else ""
        filelist.add(path, number, cells, PART_OF_A_FILE if name in segments else fault)
    return filelist


def _pair(line: str) -> tuple[str, str]:
    key, value, *_ = [*line.strip().split(maxsplit=1), "", ""]
    return key, value


def read_json_lines(lines: dict[int, str], path: Path) -> Filelist:
    records = {number: _record(line) for number, line in lines.items()}
    for clip in filter(None, records.values()):
        if "audio_filepath" in clip and clip.get("normalized_text"):  # NeMo trains on this
            clip["text"] = clip.pop("normalized_text")
    keys = list(dict.fromkeys(key for record in records.values() for key in record or ()))
    if (columns := named_columns(keys)) is None:
        raise UserError(
            f"{path}: no line is a JSON object with a path and a text. "
            "Write one object for each clip, on a line of its own: "
            '{"path": "a.wav", "text": "Hello."}.'
        )
    warn_of_unused(keys, columns, str(path))
    filelist = Filelist("JSON Lines", "speaker" in columns)
    column_of = dict(zip(keys, columns, strict=True))
    for number, record in records.items():
        cells = {column_of[key]: _cell(value) for key, value in (record or {}).items()}
        fault = ""
        if record is None:
            cells, fault = {"path": lines[number][:40]}, "is not a JSON object; fix the line"
        elif record.get("offset"):
            fault = PART_OF_A_FILE
        filelist.add(path, number, cells, fault)
    filelist.skip_parts_of_files(keys)
    return filelist


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _cell(value: Any) -> str:
    """Hugging Face writes audio as `{"path": ...}`."""
    value = value.get("path") if isinstance(value, dict) else value
    if isinstance(value, float):  # pandas writes integers as floats, and missing values as NaN
        value = int(value) if value.is_integer() else value if math.isfinite(value) else None
    # Half of a surrogate pair is valid JSON, but it is not valid text.
    text = str(value).strip() if type(value) in (str, int, float) else ""
    return text.encode(errors="replace").decode()


def read_named_texts(lines: dict[int, str], path: Path, *, with_readings: bool) -> Filelist:
    """The ITA corpus has readings, as in `name:text,reading`."""
    matches = {number: _NAMED_TEXT.fullmatch(_as_typed(line)) for number, line in lines.items()}
    for number in list(itertools.islice(matches, min(TOP_LINES, len(matches) - 1))):
        if matches[number] or names_audio(lines[number], path):
            break
        note_title(path, number, lines[number])
        del matches[number]
    texts = [match["text"] for match in matches.values() if match]
    with_readings |= mostly(_split_kana(text)[1] for text in texts)
    filelist = Filelist("name:text,reading" if with_readings else "name:text", has_speakers=False)
    for number, match in matches.items():
        name, text = match.groups() if match else (lines[number], "")
        text, reading = _split_kana(text) if with_readings else (text, "")
        unclear = with_readings and not reading and "," in text
        cells = {"path": name.strip(), "text": text.strip(), "reading": reading}
        filelist.add(path, number, cells, NO_READING if unclear else "")
    return filelist


def is_named_text(line: str) -> bool:
    text, _ = _split_kana(_as_typed(line))
    return bool(_NAMED_TEXT.fullmatch(text)) and not {*"|\t"} & {*text}


def _as_typed(line: str) -> str:
    """Undo the quotes and padding that a spreadsheet adds to `name:text` and the reading."""
    cells = re.fullmatch(r'"([^"]*)"([,;\t])"?([^"]*)"?[,;\t]*', line)
    line = "".join(cells.groups()) if cells else line
    bare = line.rstrip(",;\t ")
    return bare if _KANA.search(bare) else line


def _split_kana(line: str) -> tuple[str, str]:
    reading = _KANA.search(line)
    return (line[: reading.start()], reading[1].strip()) if reading else (line, "")
