"""The voices that the page offers. A running training adds and prunes them at any time."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sifivits.checkpoint.builtin import is_built_in, shown_path, voice_path
from sifivits.checkpoint.files import FILE_NAME, checkpoint_path, saved_steps
from sifivits.inference.voice import Voice
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

LOADED_VOICES = 3  # two to compare, and one to come back to


class VoiceRegistry:
    def __init__(self, places: Sequence[Path], load: Callable[[Path], Voice]) -> None:
        for location in places:
            if not location.exists():
                raise UserError(f"{location} does not exist. Name a voice, or a folder of runs.")
        self._paths = places
        self._load = functools.lru_cache(LOADED_VOICES)(lambda path, _mtime: load(path))

    def names(self) -> list[str]:
        """List the voices afresh. Newer checkpoints come first."""
        names = [shown_path(path) for location in self._paths for path in _voices_in(location)]
        if not names:
            places = some_of(map(str, self._paths))
            raise UserError(f"There is no voice in {places}. Train one, or name its folder.")
        return list(dict.fromkeys(names))

    def first_usable(self) -> str:
        *others, last = self.names()
        for name in others:
            try:
                self.voice(name)
            except UserError as error:
                log.warning("%s", error)
            else:
                return name
        return last

    def path(self, name: str) -> Path:
        """Refuse a name that is not on offer."""
        if name not in self.names():
            raise UserError(f"{_missing(name)} Press Refresh.")
        return voice_path(name)

    def voice(self, name: str) -> Voice:
        return self._load(path := self.path(name), path.stat().st_mtime_ns)

    def current(self, name: str, *, besides: str | None = None) -> str:
        """Return the name if it is still on offer. Otherwise replace it, and warn.

        The replacement is from the same folder if possible, and then not `besides` if possible.
        """
        if name in (names := self.names()):
            return name
        siblings = [other for other in names if Path(other).parent == Path(name).parent]
        # An export in a run folder may be of any step, so a checkpoint is nearer.
        siblings = [other for other in siblings if _is_checkpoint(Path(other))] or siblings
        replacement = min(siblings or names, key=lambda other: other == besides)
        relation = "from the same folder" if siblings else "which is another voice"
        log.warning("%s The page now uses %s, %s.", _missing(name), replacement, relation)
        return replacement

    def label(self, name: str) -> str:
        """The file's name, after as many folders as distinguish its folder from the others."""
        if is_built_in(path := voice_path(name)):
            return name
        own = path.parent.resolve().parts
        others = {voice_path(other).parent.resolve().parts for other in self.names()} - {own}
        length = 1
        while any(other[-length:] == own[-length:] for other in others):
            length += 1
        return Path(*own[-length:], path.name).as_posix()


def _is_checkpoint(path: Path) -> bool:
    return FILE_NAME.fullmatch(path.name) is not None


def _missing(name: str) -> str:
    is_pruned = _is_checkpoint(Path(name)) and Path(name).parent.is_dir()
    reason = ", because a run keeps only its newest checkpoints" if is_pruned else ""
    return f"{name} no longer exists{reason}."


def _checkpoints_in(folder: Path) -> list[Path]:
    return [checkpoint_path(folder, "G", step) for step in saved_steps(folder, ("G",))]


def _voices_in(location: Path) -> Iterator[Path]:
    if location.is_dir():
        folders = [location, *(child for child in location.iterdir() if child.is_dir())]
        for folder in sorted(folders, key=lambda path: -path.stat().st_mtime):
            yield from _checkpoints_in(folder)
            exports = (*folder.glob("*.onnx"), *folder.glob("*.pth"))
            yield from sorted(path for path in exports if not _is_checkpoint(path))
    elif location.exists():
        yield location
    elif _is_checkpoint(location):  # it was named on the command line, and pruned since
        yield from _checkpoints_in(location.parent)
