"""`data.exclude`: a file of clips to leave out, so that the user's own lists need no editing."""

import json
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

from sifivits.data_utils.filelists.audio_paths import find_audio, names_audio, without_extension
from sifivits.data_utils.filelists.rows import Filelist, Row, composed
from sifivits.utils.errors import UserError, counted, some_of
from sifivits.utils.files import read_text
from sifivits.utils.system import relative_path

log = logging.getLogger(__name__)


def exclude(filelists: Iterable[Filelist], path: Path) -> None:
    """An entry is a path from the file's folder or from a row, a clip's name, or a `folder/`."""
    entries = {_key(entry, path): entry for entry in _read_entries(path)}
    unused, count = dict(entries), 0

    def keeps(row: Row) -> bool:
        nonlocal count
        name, key = without_extension(row.path), _key(row.path, row.filelist)
        folders = (f"{folder}/" for folder in Path(key).parent.parts)
        matching = {key, name, name.rpartition("/")[2], *folders} & entries.keys()
        for key in matching:
            unused.pop(key, None)
        count += bool(matching)
        return not matching

    for filelist in filelists:
        filelist.rows = list(filter(keeps, filelist.rows))
        filelist.skipped = [skip for skip in filelist.skipped if keeps(skip.row)]
    log.info("%s leaves out %s.", path, counted(count, "row"))
    if unused:
        log.warning("%s: no row names %s.", path, some_of(map(repr, unused.values())))


def entries_for(path: Path, folder: Path) -> list[str]:
    """The entries of the file at `path`, as a file in `folder` must write them."""
    found = ((entry, find_audio(entry, path)) for entry in _read_entries(path))
    return [relative_path(audio, folder) if audio else entry for entry, audio in found]


def _read_entries(path: Path) -> list[str]:
    if not (text := read_text(path)).lstrip().startswith("{"):
        lines = (line.strip() for line in text.split("\n"))
        cells = (_first_cell(line, path) for line in lines if not line.startswith(("# ", "```")))
        return list(filter(None, cells))
    try:
        return [str(x.get("audio") or x["path"]) for x in json.loads(text)["suspects"]]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"data.exclude: {path} is not a report of `sifivits check`. "
            "Give such a report, or a file with one clip's path on each line."
        ) from error


def _first_cell(line: str, path: Path) -> str:
    """A file's name may have a comma, so a bare comma ends the cell only after a recording."""
    cell = re.split(r'[|\t]|"?[,;]"?(?=$|[,;])|"[,;]', line)[0].strip().strip('"')
    before_comma = re.split("[,;]", cell)[0].strip()
    is_split = not find_audio(cell, path) and names_audio(before_comma, path)
    return before_comma if is_split else cell


def _key(written: str, beside: Path) -> str:
    found = find_audio(written, beside)  # on macOS, it is found under either Unicode form
    return composed(os.path.realpath(found)) if found else without_extension(written)
