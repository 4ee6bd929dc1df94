"""Lists with delimited columns."""

import itertools
import logging
from pathlib import Path

from sifivits.config.schema import ListFormat
from sifivits.data_utils.lists.cells import Table, find_delimiter, split_lines
from sifivits.data_utils.lists.columns import Columns, guess_columns, named_columns, warn_of_unused
from sifivits.data_utils.lists.locating import names_audio
from sifivits.data_utils.lists.rows import Listing
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

TOP_LINES = 5  # among which a title or a header may be


def read_table(lines: dict[int, str], path: Path, list_format: ListFormat) -> Listing:
    delimiter = find_delimiter(list(lines.values()), path)
    table = split_lines(lines, delimiter, path)
    headings = _take_header(table, path)
    columns = named_columns(headings)
    if columns is None and list_format == "header":
        raise UserError(
            f"{path}: no header names a path and a text, as `file_name,transcription` does. "
            "Add one, or set data.format to auto."
        )
    if columns is None:
        _take_title(table, path)
        columns = guess_columns(list(table.values()), list_format, path)
    _check_width(table, columns, delimiter, path)

    listing = Listing("|".join(columns), "speaker" in columns)
    last = len(columns) - 1
    for number, cells in table.items():
        while len(cells) > len(columns) and not cells[-1].strip() and delimiter != "|":
            cells.pop()  # a spreadsheet pads every row to its widest
        if columns[-1] == "text" and cells[last:]:  # the text may itself hold the delimiter
            cells = [*cells[:last], delimiter.join(cells[last:])]
        named = dict.fromkeys(columns, "") | dict(zip(columns, map(str.strip, cells), strict=False))
        fault = f"has more cells than `{listing.form}`" if len(cells) > len(columns) else ""
        listing.add(path, number, named, fault)
    listing.skip_parts_of_files(headings)
    texts = {row.text for row in listing.rows}
    if 3 * len(texts) <= len(listing.rows) and not any(" " in text for text in texts):
        log.warning("%s: the texts are only %s. Is a column missing?", path, some_of(sorted(texts)))
    return listing


def _take_header(table: Table, path: Path) -> list[str]:
    """Remove a header row and any title above it, and give its headings."""
    for number in list(itertools.islice(table, TOP_LINES)):
        if columns := named_columns(headings := table[number]):
            warn_of_unused(headings, columns, f"{path}:{number}")
            for line in list(itertools.takewhile(number.__gt__, table)):
                if not any(names_audio(cell, path) for cell in table[line]):
                    note_title(path, line, " ".join(table.pop(line)))
            # Lists that were joined repeat it.
            for line in [line for line, cells in table.items() if cells == headings]:
                del table[line]
            return headings
    return []


def _take_title(table: Table, path: Path) -> None:
    for number in list(itertools.islice(table, min(TOP_LINES, len(table) - 1))):
        first, *rest = table[number]
        if any(cell.strip() for cell in rest) or names_audio(first, path):
            return
        note_title(path, number, table.pop(number)[0])


def note_title(path: Path, line: int, title: str) -> None:
    log.info("%s:%d: %r is read as a title.", path, line, title.strip()[:80])


def _check_width(table: Table, columns: Columns, delimiter: str, path: Path) -> None:
    """A few texts may hold the delimiter. If most seem to, it is really another column."""

    def is_cell(field: str) -> bool:
        punctuation = delimiter in ",;" and field.startswith(" ")
        return bool(field) and not punctuation

    wide = [str(line) for line, cells in table.items() if any(map(is_cell, cells[len(columns) :]))]
    if 2 * len(wide) > len(table):
        raise UserError(
            f"{path}:{wide[0]}: most rows have more columns than `{'|'.join(columns)}`. "
            "Remove the others, or add a header row that names the path, speaker and text."
        )
    if wide and columns[-1] == "text":
        log.warning("%s: the text keeps a delimiter on line %s.", path, some_of(wide))
