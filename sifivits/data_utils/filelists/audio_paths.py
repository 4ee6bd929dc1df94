"""Finding the audio file that a row names, at its path or else by its name."""

import functools
import operator
import os
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from sifivits.data_utils.filelists.rows import Filelist, Row, Skipped, composed
from sifivits.utils.errors import UserError

NOT_FOUND = (
    "is not beside the filelist, in its wavs/ folder, or in the working directory; "
    "fix the path, or set data.audio_dir"
)
FOLDERS = ("", "wavs", "wav")
# The FFmpeg formats that are common for recordings, videos, audiobooks and dictations, in order of
# preference. A row may name a file of another format.
EXTENSIONS = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus"),
    *(".aiff", ".aif", ".aifc", ".caf", ".w64", ".rf64", ".au", ".sph", ".wv", ".ape"),
    *(".m4a", ".aac", ".webm", ".mp4", ".mka", ".wma", ".mp2", ".ac3", ".m4b", ".amr"),
    *(".mkv", ".mov", ".avi", ".m4v", ".wmv", ".mpg", ".3gp"),
)
SAMPLED_ROWS = 8

Closeness = tuple[int, int]


def find_audio(written: str, filelist: Path) -> Path | None:
    # os.path is used because pathlib raises an error for a name that is too long.
    match = next((path for path in _candidates(written, filelist) if os.path.isfile(path)), None)  # noqa: PTH113
    return Path(match) if match else None


def names_audio(cell: str, filelist: Path) -> bool:
    cell = cell.strip().strip('"')
    return bool(cell) and (cell.lower().endswith(EXTENSIONS) or bool(find_audio(cell, filelist)))


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS


def without_extension(written: str) -> str:
    """A path in the form in which paths are compared. A row may leave out the extension."""
    name = composed(written.replace("\\", "/")).removeprefix("./")
    stem, dot, extension = name.rpartition(".")
    return stem if (dot + extension).lower() in EXTENSIONS else name


def locate_audio(filelist: Filelist, root: Path, *, always: bool = False) -> None:
    """Search under `root` for the clips that are not where their rows say.

    By default, that happens only if the whole list seems to point elsewhere. One missing clip must
    not be replaced by another file of the same name.
    """
    sample = filelist.rows[:: 1 + len(filelist.rows) // SAMPLED_ROWS]
    if not always and any(find_audio(row.path, row.filelist) for row in sample):
        return
    by_stem = defaultdict(list)
    for path in filter(is_audio, files_in(root)):
        by_stem[_parts(str(path))[0]].append(path.absolute())
    rows, filelist.rows = filelist.rows, []
    ranked = [
        {path: _closeness(path, row.path, row.filelist) for path in by_stem[_parts(row.path)[0]]}
        for row in rows
    ]
    usual = _usual_closeness(rows, ranked)
    for row, ranks in zip(rows, ranked, strict=True):
        top = max(ranks.values(), default=None)
        best = [path for path, rank in ranks.items() if rank == top]
        # A file that fits worse than the list's other files belongs to another speaker or set.
        fits = top is not None and all(map(operator.ge, _coarse(top), usual[row.filelist]))
        if not fits or (not always and find_audio(row.path, row.filelist)):
            filelist.rows.append(row)
        elif len({path.parent for path in best}) > 1:
            reason = f"could be {best[0]} or {best[1]}; set data.audio_dir to the right folder"
            filelist.skipped.append(Skipped(row, reason))
        else:
            path = min(best, key=lambda path: EXTENSIONS.index(path.suffix.lower()))
            filelist.rows.append(replace(row, path=str(path)))


def shared_length(*paths: Sequence[str]) -> int:
    """The number of parts at the start that all paths share."""
    return sum(takewhile(bool, (len(set(parts)) == 1 for parts in zip(*paths, strict=False))))


def files_in(folder: Path) -> list[Path]:
    """List the files recursively, except hidden files such as the `._a.wav` that macOS leaves."""

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: cannot be read ({error.strerror}). Check the folder.")

    files, seen = [], set()
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # reached again through a link
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return files


def _candidates(written: str, filelist: Path) -> Iterator[str]:
    folders = _folders_of(filelist)
    slashed = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111
    forms = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    names = dict.fromkeys([written, slashed, *forms])
    for suffixes in (("", *EXTENSIONS[:2]), EXTENSIONS[2:]):  # WAV and FLAC in any folder first
        extensions = dict.fromkeys([*suffixes, *map(str.upper, suffixes)])
        # os.path is several times as fast as pathlib, and this runs for every row of every launch.
        for stem in (os.path.join(folder, name) for folder in folders for name in names):  # noqa: PTH118
            yield from (f"{stem}{extension}" for extension in extensions)
    if not slashed.isascii():  # a path whose parts were normalised in different ways
        for path in (Path(folder, slashed) for folder in folders):
            yield from (str(_as_stored(Path(f"{path}{suffix}"))) for suffix in ("", *EXTENSIONS))


@functools.lru_cache(maxsize=64)
def _folders_of(filelist: Path) -> list[str]:
    return [*(str(filelist.parent / name) for name in FOLDERS), ""]


def _as_stored(path: Path) -> Path:
    stored = Path(path.anchor)
    for part in path.parts[bool(path.anchor) :]:
        stored /= part if part.isascii() else _names_in(stored).get(composed(part), part)
    return stored


def _names_in(folder: Path) -> dict[str, str]:
    try:
        return _listed(folder.absolute(), folder.stat().st_mtime_ns)
    except OSError:
        return {}  # the row is then reported as not found


@functools.lru_cache(maxsize=64)
def _listed(folder: Path, _mtime: int) -> dict[str, str]:
    return {composed(path.name): path.name for path in folder.iterdir()}


def _usual_closeness(
    rows: Sequence[Row], ranked: Sequence[dict[Path, Closeness]]
) -> dict[Path, Closeness]:
    """By filelist, how well most of its rows fit their best file."""
    tops = defaultdict[Path, list[Closeness]](list)
    for row, ranks in zip(rows, ranked, strict=True):
        tops[row.filelist] += [_coarse(max(ranks.values()))] if ranks else []
    return {path: min(statistics.multimode(own)) for path, own in tops.items() if own}


def _coarse(closeness: Closeness) -> Closeness:
    """Only the name and the innermost folder count, because paths may differ in depth."""
    return min(closeness[0], 2), closeness[1]


def _closeness(path: Path, written: str, filelist: Path) -> Closeness:
    """How much of the written path fits from its end, and how near the file is to the list."""
    same_end = shared_length(_parts(str(path)), _parts(written))
    return same_end, shared_length(path.parts, filelist.absolute().parts)


def _parts(written: str) -> list[str]:
    """The stem, and then the folders from the innermost."""
    return without_extension(written).split("/")[::-1]
