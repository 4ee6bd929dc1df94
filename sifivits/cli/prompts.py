"""The rows of `sifivits say --list`, each with the file that it becomes."""

import logging
import re
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from sifivits.data_utils.lists.filelist import read_filelist
from sifivits.data_utils.lists.locating import EXTENSIONS, find_audio
from sifivits.data_utils.lists.rows import Listing
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_text

log = logging.getLogger(__name__)

TABLES = (".csv", ".tsv", ".jsonl", ".list")
# In prose, a space follows the comma, or it is inside a number.
_TIGHT_NAME = re.compile(r"(?!\d+,\d{3})[\w./-]+[,;]\S", re.ASCII)


class Prompt(NamedTuple):
    place: str
    output: Path
    text: str
    speaker: str | None = None
    language: str | None = None


def read_prompts(
    path: Path, folder: Path, speakers: Collection[str]
) -> tuple[list[Prompt], list[str]]:
    """And a message for each row that cannot be used."""
    lines = {n: line for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    if not lines:
        raise UserError(f"{path} is empty. Write one text, or `name|text`, on each line.")
    rows = {n: re.split(r"[|\t]", line.strip()) for n, line in lines.items()}
    parted = {number: cells for number, cells in rows.items() if len(cells) > 1}
    tight = [number for number, line in lines.items() if _TIGHT_NAME.match(line)]
    if path.suffix.lower() not in TABLES and 2 * len({*parted, *tight}) < len(lines):
        log.info("%s is read as one text to a line.", path)
        if parted:
            log.warning("%s: all of line %s is spoken.", path, some_of(map(str, parted)))
        return [Prompt(f"{path}:{n}", folder / f"{n:04}.wav", lines[n]) for n in lines], []

    by_speaker = parted and all(row[2:] and row[1].strip() in speakers for row in parted.values())
    listing = read_filelist(path, "vits" if by_speaker else "auto")
    prose = [row for row in listing.rows if " " in row.path and not find_audio(row.path, path)]
    if not parted and 2 * len(prose) > len(listing.rows):
        raise UserError(
            f"{prose[0]} could be a name, or the start of a text. Write `name|text`, or one text "
            "to a line in a .txt."
        )
    return _named(listing, path, folder)


def _named(listing: Listing, path: Path, folder: Path) -> tuple[list[Prompt], list[str]]:
    log.info("%s is read as %s.", path, listing.form)
    prompts, faults = dict[str, Prompt](), [f"{row} {why}." for row, why in listing.skipped]
    for row in listing.rows:
        written = PureWindowsPath(row.path)  # which parts at both kinds of slash
        name = written.stem if written.suffix.lower() in EXTENSIONS else written.name
        output, recording = folder / f"{name}.wav", find_audio(row.path, path)
        if recording and recording.resolve().parent == folder.resolve():
            raise UserError(
                f"{row} is a recording in {folder}, which is never overwritten. Use another folder."
            )
        if earlier := prompts.get(name.casefold()):
            faults.append(f"{row} has the same name as {earlier.place}; rename it.")
            continue
        speaker = row.speaker if listing.has_speakers else None
        place = f"{path}:{row.line}"
        prompts[name.casefold()] = Prompt(place, output, row.text, speaker, row.language)
    return list(prompts.values()), faults
