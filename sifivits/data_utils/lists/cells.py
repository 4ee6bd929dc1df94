"""Lines to cells, whichever delimiter and quoting they were saved with."""

import csv
import logging
import re
from pathlib import Path

from sifivits.data_utils.lists.locating import names_audio
from sifivits.utils.errors import UserError

log = logging.getLogger(__name__)

Table = dict[int, list[str]]  # by line number

MOST_LINES_IN_A_CELL = 10


def find_delimiter(lines: list[str], path: Path) -> str:
    """Pipes or tabs if most rows have them. Otherwise what follows the path: `,` or `;`."""
    for delimiter in "|\t":
        if 2 * sum(delimiter in line for line in lines) >= len(lines):
            return delimiter
    firsts = [mark[0] for line in lines if (mark := re.search("[|,;]", line))]
    if not firsts:
        raise UserError(f"{path}: no line has a text after its path. Write each as `path|text`.")
    return max("|,;", key=firsts.count)


def split_lines(lines: dict[int, str], delimiter: str, path: Path) -> Table:
    table: Table = {}
    numbers, taken = list(lines), 0
    for index, number in enumerate(numbers):
        if index < taken:
            continue
        cells = _unquoted(lines[number], delimiter)
        if cells is None:
            following = [lines[each] for each in numbers[index + 1 : index + MOST_LINES_IN_A_CELL]]
            cells, count = _with_line_breaks(lines[number], following, delimiter, path)
            taken = index + 1 + count
            if count:
                last = numbers[index + count]
                log.warning("%s:%d: its quoted text runs on to line %d.", path, number, last)
        table[number] = cells or lines[number].split(delimiter)  # the quotes are the text's own
    _drop_empty_columns(table)
    return table


def _unquoted(line: str, delimiter: str) -> list[str] | None:
    """The cells of a spreadsheet's line, or None if its quotes do not fit one."""
    plain = line.split(delimiter)
    if '"' not in line:
        return plain
    padded = re.match(rf'[^{delimiter}]*[{delimiter}] +".*"\s*$', line) and delimiter in ",;"
    try:
        reader = csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=bool(padded))
        cells = next(reader)
    except csv.Error:
        return None
    # In a pipe list a quote is the text's, unless it is doubled or holds a pipe or the path.
    quoted = delimiter != "|" or line.startswith('"') or '""' in line or len(cells) < len(plain)
    return cells if quoted else plain


def _with_line_breaks(
    line: str, following: list[str], delimiter: str, path: Path
) -> tuple[list[str] | None, int]:
    """The cells of a row with a quoted cell that runs on, and how many more lines it takes."""
    for count, more in enumerate(following, start=1):
        if delimiter in more and any(names_audio(cell, path) for cell in more.split(delimiter)):
            break  # the next row, so the quote was never closed
        if delimiter in "|\t" and delimiter in more.partition('"')[0]:
            break
        line += " " + more
        if cells := _unquoted(line, delimiter):
            return cells, count
    return None, 0


def _drop_empty_columns(table: Table) -> None:
    """Those at either end of every row, which a spreadsheet or a closing delimiter leaves."""
    filled = {i for cells in table.values() for i, cell in enumerate(cells) if cell.strip()}
    for cells in table.values():
        cells[:] = cells[min(filled, default=0) : max(filled, default=0) + 1]
