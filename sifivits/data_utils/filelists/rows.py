"""The types of a parsed filelist: its rows, and the skipped rows with their reasons."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from sifivits.config.schema import Config, DataConfig
from sifivits.text.frontends.base import G2PError
from sifivits.text.languages import language_of
from sifivits.utils.terminal import CONTROL_CHARACTERS

DEFAULT_SPEAKER, NEUTRAL = "default", "neutral"  # for a row that names no speaker or no style
# Half a minute of speech is about 500 characters, or 20,000 as JSON with word timestamps.
MAX_TEXT_LENGTH, MAX_LINE_LENGTH = 5_000, 100_000
MAX_SHOWN_PATH = 300  # characters of a path, in messages
PART_OF_A_FILE = "is a part of a longer file; cut it into a file of its own"

_LANGUAGE_TAGS = re.compile(r"\[([A-Z]{2})\](.*?)\[\1\]")
PAD = "_"  # Bert-VITS2 puts this at both ends, where sifivits has its own start and end symbols


class Phones(NamedTuple):
    """The three columns that Bert-VITS2's cleaning adds, as written."""

    phones: str
    tones: str
    word2ph: str


@dataclass(frozen=True, slots=True)
class Row:
    filelist: Path
    line: int  # 0 for a recording that was found in a folder, which is then the `filelist`
    path: str  # as written in the filelist
    speaker: str
    text: str  # empty for a recording without a transcript
    language: str | None = None
    style: str | None = None
    reading: str | None = None  # in kana, as the ITA corpus gives it
    phones: Phones | None = None
    span: tuple[float, float] | None = None  # a piece's start and end in its file, in seconds

    def __str__(self) -> str:
        place = f"{self.filelist}:{self.line}: " if self.line else ""
        times = " ({:.1f} to {:.1f} s)".format(*self.span) if self.span else ""
        return place + self.path[:MAX_SHOWN_PATH] + times

    def as_json(self) -> dict[str, str | int]:
        return {"list": str(self.filelist), "line": self.line, "path": self.path[:MAX_SHOWN_PATH]}


class Skipped(NamedTuple):
    row: Row
    reason: str  # printed after the path, so it has no subject: "is silent"

    def as_json(self) -> dict[str, str | int]:
        return self.row.as_json() | {"reason": self.reason}


@dataclass
class Filelist:
    form: str  # as it is printed: "path|text"
    has_speakers: bool
    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, place: Path, line: int, cells: Mapping[str, str], fault: str = "") -> None:
        """Add a row, given as cells by column name. A row with a fault goes to `skipped`."""
        speaker = cells.get("speaker", "" if self.has_speakers else DEFAULT_SPEAKER)
        phones = Phones(*(cells.get(column, "") for column in Phones._fields))
        row = Row(
            place,
            line,
            path=cells.get("path", ""),
            speaker=composed(speaker),
            text=cells.get("text") or cells.get("raw", ""),
            language=cells.get("language") or None,
            style=composed(cells.get("style", "")) or None,
            reading=cells.get("reading") or None,
            phones=phones if "phones" in cells else None,
        )
        if not fault and not (row.text and row.speaker and row.path):
            fault = f"is not a whole `{self.form}` row"
        if not fault and len(row.text) > MAX_TEXT_LENGTH:
            fault = f"has a text of {len(row.text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        if not fault and CONTROL_CHARACTERS.search(row.speaker + row.path + (row.style or "")):
            fault = "has a control character in its path, speaker or style; remove that character"
        if fault:
            self.skipped.append(Skipped(row, fault))
        else:
            self.rows.append(row)

    def skip_parts_of_files(self, headings: Iterable[str]) -> None:
        """Skip rows that share an audio file, if the filelist has start times.

        A start time alone may only record where a clip was cut from. A shared file is not cut yet.
        """
        if {name.strip().lower() for name in headings} & {"offset", "start", "start_time"}:
            counts = Counter(row.path for row in [*self.rows, *(row for row, _ in self.skipped)])
            self.skipped += [Skipped(r, PART_OF_A_FILE) for r in self.rows if counts[r.path] > 1]
            self.rows = [row for row in self.rows if counts[row.path] == 1]


def composed(name: str) -> str:
    """macOS stores an accent as a character of its own, and most other systems do not."""
    return unicodedata.normalize("NFC", name)


def take_language_tags(filelist: Filelist) -> None:
    """Some VITS lists name a row's language in its text, as in `[EN]Hello.[EN]`."""
    rows, filelist.rows = filelist.rows, []
    for row in rows:
        parts = _LANGUAGE_TAGS.findall(row.text) if "[" in row.text else []
        if len({tag for tag, _ in parts}) > 1:
            filelist.skipped.append(Skipped(row, "has several languages; give each its own clip"))
        elif parts:
            text = " ".join(_LANGUAGE_TAGS.sub(r" \2 ", row.text).split())
            filelist.rows.append(replace(row, text=text, language=parts[0][0]))
        else:
            filelist.rows.append(row)


def text_to_read(row: Row, data: DataConfig) -> str:
    if row.phones is None or data.frontend != "phonemes":
        return row.text
    pairs = _with_tones(row.phones)
    if len(pairs) > 2 and pairs[0][0] == pairs[-1][0] == PAD:
        pairs = pairs[1:-1]
    toned = data.phoneme_style == "toned"
    return " ".join(f"{phone}:{tone}" if toned else phone for phone, tone in pairs)


def style_index(row: Row, config: Config) -> int:
    """A validation clip may have a style that no training clip has. It gets the default style."""
    styles, name = config.model.styles or (), row.style or NEUTRAL
    return styles.index(name) if name in styles else 0


def language_of_row(row: Row, config: Config) -> str:
    return language_of(None if config.model.languages == () else row.language, config.data.language)


def _with_tones(columns: Phones) -> list[tuple[str, int]]:
    phones, tones, counts = (column.split() for column in columns)
    if not all(number.isdecimal() and len(number) < 5 for number in tones + counts):
        raise G2PError(
            "its tones and word2ph are not all numbers; run Bert-VITS2's text preprocessing again"
        )
    total = sum(map(int, counts))
    if not len(phones) == len(tones) == total:
        raise G2PError(
            f"it has {len(phones)} phones, {len(tones)} tones and a word2ph that adds up to "
            f"{total}; run Bert-VITS2's text preprocessing again"
        )
    return list(zip(phones, map(int, tones), strict=True))
