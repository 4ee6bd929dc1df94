"""Delimited text: filelists, pronunciation dictionaries and the lists of `say --list`."""

import csv
import re
from collections.abc import Sequence

# A comma or semicolon between two digits belongs to a number.
_FIRST_MARK = re.compile(r"\||(?<![0-9])[,;]|[,;](?![0-9])")


def detect_delimiter(lines: Sequence[str]) -> str | None:
    """Return a pipe or a tab if most lines have one. Otherwise, return the usual first mark.

    `csv.Sniffer` is not used, because the commas inside transcripts mislead it.
    """
    for delimiter in "|\t":
        if 2 * sum(delimiter in line for line in lines) >= len(lines):
            return delimiter
    first_marks = [mark[0] for line in lines if (mark := _FIRST_MARK.search(line))]
    return max("|,;", key=first_marks.count) if first_marks else None


def without_spreadsheet_layer(lines: Sequence[str]) -> Sequence[str]:
    """Restore the lines of a pipe list that a spreadsheet has opened and saved as CSV.

    A spreadsheet splits the lines at their commas, pads them to one width, and quotes some cells.
    """
    for delimiter in ",;":
        if not any(line.startswith('"') or line.endswith((delimiter, '""')) for line in lines):
            continue  # so that a large clean list is not split for nothing
        rows = [cells for line in lines if (cells := split_cells(line, delimiter))]
        if len(rows) != len(lines) or len(set(map(len, rows))) > 1:
            continue
        is_padded = len(rows) > 1 and not all(cells[-1] for cells in rows)
        if is_padded or any(line.startswith('"') for line in lines):
            return [delimiter.join(cells).rstrip(delimiter) for cells in rows]
    return lines


def split_cells(line: str, delimiter: str) -> list[str] | None:
    """Split a line with spreadsheet quoting. Return None if its quotes do not follow that form."""
    plain = line.split(delimiter)
    if '"' not in line:
        return plain
    padded = re.match(rf'[^{delimiter}]*[{delimiter}] +".*"\s*$', line) and delimiter in ",;"
    try:
        reader = csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=bool(padded))
        cells = next(reader)
    except csv.Error:
        return None
    # In a pipe list, a quote belongs to the text unless it is doubled, or wraps a pipe or the path.
    quoted = delimiter != "|" or line.startswith('"') or '""' in line or len(cells) < len(plain)
    return cells if quoted else plain
