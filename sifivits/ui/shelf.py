"""The voices that the page offers."""

import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from sifivits.checkpoint_files import FILE_NAME, checkpoint_path, saved_steps
from sifivits.inference.voice import Voice
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

LOADED_VOICES = 3  # two to compare, and one to come back to


class Shelf:
    def __init__(self, places: Sequence[Path], device: str) -> None:
        for place in places:
            if not place.exists():
                raise UserError(f"{place} does not exist. Name a voice, or a folder of runs.")
        self._places = places
        self._load = functools.lru_cache(LOADED_VOICES)(
            lambda path, _changed: Voice.load(path, device=device)
        )

    def names(self) -> list[str]:
        """As they are now, since a run may still be saving. The newest of each run is first."""
        names = [str(path) for place in self._places for path in _voices_in(place)]
        if not names:
            places = some_of(map(str, self._places))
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

    def voice(self, name: str) -> Voice:
        if name not in self.names():
            raise UserError(f"{name} is gone, as runs keep only their newest. Press Refresh.")
        return self._load(Path(name), Path(name).stat().st_mtime_ns)


def _voices_in(place: Path) -> Iterator[Path]:
    if not place.is_dir():
        yield place
        return
    folders = [place, *(each for each in place.iterdir() if each.is_dir())]
    for folder in sorted(folders, key=lambda each: -each.stat().st_mtime):
        yield from (checkpoint_path(folder, "G", step) for step in saved_steps(folder, ("G",)))
        exports = (*folder.glob("*.onnx"), *folder.glob("*.pth"))
        yield from sorted(each for each in exports if not FILE_NAME.fullmatch(each.name))
