"""Filelists with delimited columns: splitting the lines, and detecting what each column holds."""

import itertools
import logging
import re
import statistics
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from sifivits.config.schema import ListFormat
from sifivits.data_utils.filelists.audio_paths import EXTENSIONS, names_audio
from sifivits.data_utils.filelists.rows import Filelist
from sifivits.text.languages import CODE
from sifivits.utils.delimiters import detect_delimiter, split_cells, without_spreadsheet_layer
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

Table = dict[int, list[str]]  # the cells of each row, by line number
Columns = tuple[str, ...]

TOP_LINES = 5  # a title or a header must be within this many lines
MAX_LINES_IN_A_CELL = 10
NAME_LENGTH = 12  # a column of longer cells is rather one of sentences

UNUSED = "unused"
PLAIN, SPEAKERS, LJSPEECH = ("path", "text"), ("path", "speaker", "text"), ("path", "raw", "text")
BERT_VITS2 = ("path", "speaker", "language", "text")
STYLETTS2 = ("path", "text", "speaker")
CLEANED = (*BERT_VITS2, "phones", "tones", "word2ph")
PATH_HEADINGS = ("path", "audio_file", "file_name", "filename", "file", "audio", "wav")
# The first matching heading is used, so `id` is the path only if no earlier heading matches.
HEADINGS = {
    "path": (*PATH_HEADINGS, "id", "basepath", "name", "ファイル名"),
    "speaker": (
        *("speaker", "speaker_name", "speaker_id", "sid", "spk", "spk_id"),
        *("client_id", "話者"),
    ),
    "language": ("language", "lang", "locale", "言語"),
    "style": ("style", "emotion", "speaking_style", "style_name", "emo", "スタイル", "感情"),
    "text": (
        *("text", "transcript", "transcription", "sentence", "normalized_text", "normalised_text"),
        *("normalized_transcription", "normalized", "normalised", "テキスト"),
    ),
}
_PATH_HEADING = re.compile(r"(audio|wav|file)_?(file)?_?(path|name)")
FORMAT_HINT = (
    "Set data.format to vits (path|speaker|text), ljspeech (id|raw|normalised) or styletts2 "
    "(path|text|speaker)."
)


def read_table(lines: dict[int, str], path: Path, list_format: ListFormat) -> Filelist:
    if (delimiter := detect_delimiter(list(lines.values()))) is None:
        raise UserError(
            f"{path}: no line has a text after its path. Write each line as `path|text`."
        )
    table = split_lines(lines, delimiter, path)
    headings = _remove_header(table, path)
    columns = named_columns(headings)
    if columns is None and list_format == "header":
        raise UserError(
            f"{path}: no header names a path and a text, as `file_name,transcription` does. "
            "Add such a header, or set data.format to auto."
        )
    if columns is None:
        _remove_title(table, path)
        rows = list(table.values())
        _check_path_column(rows, path)
        is_plain = delimiter in ",;" and _has_unquoted_sentences(rows, delimiter, path)
        columns = PLAIN if is_plain else guess_columns(rows, list_format, path)
        _check_text_column(rows, columns, path)
    _check_width(table, columns, delimiter, path)

    if "speaker" in columns:
        at = columns.index("speaker")
        if not any(cell.strip() for cells in table.values() for cell in cells[at : at + 1]):
            columns = (*columns[:at], UNUSED, *columns[at + 1 :])
    filelist = Filelist("|".join(columns), "speaker" in columns)
    last = len(columns) - 1
    for number, cells in table.items():
        while len(cells) > len(columns) and not cells[-1].strip() and delimiter != "|":
            cells.pop()  # a spreadsheet pads every row to its widest
        if columns[-1] == "text" and cells[last:]:  # the text may itself hold the delimiter
            cells = [*cells[:last], delimiter.join(cells[last:])]
        named = dict.fromkeys(columns, "") | dict(zip(columns, map(str.strip, cells), strict=False))
        fault = f"has more cells than `{filelist.form}`" if len(cells) > len(columns) else ""
        filelist.add(path, number, named, fault)
    filelist.skip_parts_of_files(headings)
    texts = {row.text for row in filelist.rows}
    if 0 < 3 * len(texts) <= len(filelist.rows) and not any(" " in text for text in texts):
        log.warning("%s: the texts are only %s. Is a column missing?", path, some_of(sorted(texts)))
    return filelist


def split_lines(lines: dict[int, str], delimiter: str, path: Path) -> Table:
    if delimiter == "|":
        lines = dict(zip(lines, without_spreadsheet_layer(list(lines.values())), strict=True))
    table: Table = {}
    numbers, next_index = list(lines), 0
    for index, number in enumerate(numbers):
        if index < next_index:
            continue
        cells = split_cells(lines[number], delimiter)
        if cells is None:
            following = [lines[later] for later in numbers[index + 1 : index + MAX_LINES_IN_A_CELL]]
            cells, count = _with_line_breaks(lines[number], following, delimiter, path)
            next_index = index + 1 + count
            if count:
                last = numbers[index + count]
                log.warning("%s:%d: the quoted text continues to line %d.", path, number, last)
        table[number] = cells or lines[number].split(delimiter)  # quotes belong to the text
    _drop_empty_columns(table)
    return table


def named_columns(headings: Sequence[str]) -> Columns | None:
    """Map the headings to column names. Return None unless they name a path and a text."""
    names = ["_".join(heading.lower().replace("-", " ").split()) for heading in headings]
    if not set(names) & set(PATH_HEADINGS):
        names = ["path" if _PATH_HEADING.fullmatch(name) else name for name in names]
    columns = [UNUSED] * len(names)
    for column, aliases in HEADINGS.items():
        if match := next((name for name in aliases if name in names), None):
            columns[names.index(match)] = column
    return tuple(columns) if {"path", "text"} <= set(columns) else None


def guess_columns(table: list[list[str]], list_format: ListFormat, path: Path) -> Columns:
    rows = [[cell.strip() for cell in cells] for cells in table if len(cells) > 1]
    tagged = [cells for cells in rows if len(cells) > 3 and CODE.fullmatch(cells[2])]
    # Language codes are few. Many different values would be words of texts that contain a pipe.
    languages = 2 * len(tagged) > len(rows) and len({cells[2] for cells in tagged}) <= 20
    if list_format == "bert-vits2" or (list_format == "auto" and languages):
        return CLEANED if mostly(len(cells) >= len(CLEANED) for cells in rows) else BERT_VITS2
    wide = [cells for cells in rows if len(cells) > 2]
    if list_format == "styletts2":
        return STYLETTS2
    if columns := _with_text_in_the_middle(wide if 2 * len(wide) > len(rows) else [], path):
        return columns  # even against data.format, which would make a number the transcript
    if list_format == "ljspeech":
        return LJSPEECH
    if 2 * len(wide) <= len(rows):
        return PLAIN
    return SPEAKERS if list_format in ("vits", "piper") else _guess_three_columns(wide, path)


def mostly(answers: Iterable[object]) -> bool:
    """Whether more than half are true. A few rows of any list are odd."""
    return sum(1 if answer else -1 for answer in answers) > 0


def note_title(path: Path, line: int, title: str) -> None:
    log.info("%s:%d: %r is read as a title.", path, line, title.strip()[:80])


def warn_of_unused(headings: Sequence[str], columns: Columns, place: str) -> None:
    if unused := [name for name, column in zip(headings, columns, strict=True) if column == UNUSED]:
        listed = some_of(repr(name.strip()) for name in unused)
        log.warning(
            "%s: only path, speaker, language, style and text are read, and not %s.", place, listed
        )


def _remove_header(table: Table, path: Path) -> list[str]:
    """Remove the header row and any title above it, and return the headings."""
    for number in list(itertools.islice(table, TOP_LINES)):
        if columns := named_columns(headings := table[number]):
            warn_of_unused(headings, columns, f"{path}:{number}")
            for line in list(itertools.takewhile(number.__gt__, table)):
                if not any(names_audio(cell, path) for cell in table[line]):
                    note_title(path, line, " ".join(table.pop(line)))
            # Concatenated filelists repeat the header.
            for line in [line for line, cells in table.items() if cells == headings]:
                del table[line]
            return headings
    return []


def _remove_title(table: Table, path: Path) -> None:
    for number in list(itertools.islice(table, min(TOP_LINES, len(table) - 1))):
        first, *rest = table[number]
        if any(cell.strip() for cell in rest) or names_audio(first, path):
            return
        note_title(path, number, table.pop(number)[0])


def _has_unquoted_sentences(table: list[list[str]], delimiter: str, path: Path) -> bool:
    """Whether the second delimiter is punctuation, as in `a.wav,If it rains, we stay.`."""
    wide = [cells for cells in table if len(cells) > 2]
    spaced = [cells for cells in wide if cells[2].startswith(" ")]
    clauses = {cells[1].strip() for cells in spaced}
    # Unlike clauses, speakers' names repeat, or are single words.
    if 2 * len(clauses) <= len(wide) or not any(" " in clause for clause in clauses):
        return False
    if 2 * len(wide) > len(table) and all(cells[1].startswith(" ") for cells in spaced):
        raise UserError(
            f"{path}: in {delimiter.join(spaced[0])[:200]!r}, the second {delimiter!r} could "
            "start a column or belong to the text. Separate the columns with | instead."
        )
    return True


def _check_width(table: Table, columns: Columns, delimiter: str, path: Path) -> None:
    """A few texts may contain the delimiter. If most texts do, there is really another column."""

    def is_cell(field: str) -> bool:
        punctuation = delimiter in ",;" and field.startswith(" ")
        return bool(field) and not punctuation

    wide = [str(line) for line, cells in table.items() if any(map(is_cell, cells[len(columns) :]))]
    if 2 * len(wide) > len(table):
        raise UserError(
            f"{path}:{wide[0]}: most rows have more columns than `{'|'.join(columns)}`. "
            "Remove the extra columns, or add a header row that names the path, speaker and text."
        )
    if wide and columns[-1] == "text":
        log.warning("%s: the text keeps a delimiter on line %s.", path, some_of(wide))


def _check_path_column(table: list[list[str]], path: Path) -> None:
    """Otherwise each row would only be reported as a missing file."""
    rows = [
        cells
        for cells in table
        if any(x.strip().endswith(EXTENSIONS) for x in cells[1:])
        and not names_audio(cells[0], path)
    ]
    if 2 * len(rows) > len(table):
        raise UserError(
            f"{path}: in {'|'.join(rows[0])[:200]!r}, the path is not the first column. "
            "Move it there, or add a header row that names the path, speaker and text."
        )


def _check_text_column(table: list[list[str]], columns: Columns, path: Path) -> None:
    """A wrong `data.format` must not make a name or a number the transcript."""
    if len(columns) != 3 or UNUSED in columns:
        return
    at = columns.index("text")
    rows = [cells for cells in table if len(cells) > 2 and cells[at].strip()]
    texts, others = ([cells[index].strip() for cells in rows] for index in (at, 3 - at))
    are_sentences = mostly(" " in x or not x.isascii() for x in others)
    is_shorter = max(2 * sum(map(len, texts)), NAME_LENGTH * len(rows)) < sum(map(len, others))
    is_repeated = 2 * len(set(texts)) <= len(set(others))
    if are_sentences and (is_repeated or (is_shorter and len(set(texts)) <= len(set(others)))):
        raise UserError(
            f"{path}: in {'|'.join(rows[0])[:200]!r}, the text would be {texts[0][:80]!r}. "
            f"{FORMAT_HINT}"
        )


def _with_line_breaks(
    line: str, following: list[str], delimiter: str, path: Path
) -> tuple[list[str] | None, int]:
    """Split a row whose quoted cell spans lines. Return the cells and the number of extra lines."""
    for count, more in enumerate(following, start=1):
        if delimiter in more and any(names_audio(cell, path) for cell in more.split(delimiter)):
            break  # this is the next row, so the quote was never closed
        if delimiter in "|\t" and delimiter in more.partition('"')[0]:
            break
        line += " " + more
        if cells := split_cells(line, delimiter):
            return cells, count
    return None, 0


def _drop_empty_columns(table: Table) -> None:
    """Drop empty first and last columns, which a spreadsheet or a trailing delimiter leaves."""
    filled = {i for cells in table.values() for i, cell in enumerate(cells) if cell.strip()}
    for cells in table.values():
        cells[:] = cells[min(filled, default=0) : max(filled, default=0) + 1]


def _with_text_in_the_middle(rows: list[list[str]], path: Path) -> Columns | None:
    """After a text, a number is StyleTTS2's speaker, or else a length."""
    texts, numbers = [cells[1] for cells in rows], [cells[2] for cells in rows]
    are_texts = 2 * len({x for x in texts if " " in x or not x.isascii()}) > len(rows)
    if not (are_texts and all(re.fullmatch(r"[0-9]{1,9}([.,][0-9]{1,20})?", x) for x in numbers)):
        return None
    values, lengths = [float(x.replace(",", ".")) for x in numbers], list(map(len, texts))
    varies = len(set(values)) > 2 and len(set(lengths)) > 1
    is_length = varies and statistics.correlation(values, lengths) > 0.8
    if not is_length and all(map(str.isdecimal, numbers)) and len(set(values)) < len(rows):
        return STYLETTS2
    log.info("%s: the third column is not read. For speakers, set data.format to styletts2.", path)
    return (*PLAIN, UNUSED)


def _guess_three_columns(rows: list[list[str]], path: Path) -> Columns:
    sample = [(raw[:200].lower(), text[:200].lower()) for _, raw, text, *_ in rows[:200]]
    if mostly(not text or SequenceMatcher(None, raw, text).ratio() > 0.6 for raw, text in sample):
        return LJSPEECH
    names = {cells[1] for cells in rows}
    warning = (
        f"{path}: the second column of {'|'.join(rows[0])[:200]!r} could be a speaker or a text."
    )
    if 2 * len(names) > len(rows):
        if not all(name.isascii() and " " not in name for name in names):
            raise UserError(f"{warning} {FORMAT_HINT}")
        if len(names) > 1:
            log.warning("%s It is read as the speaker. %s", warning, FORMAT_HINT)
    return SPEAKERS
