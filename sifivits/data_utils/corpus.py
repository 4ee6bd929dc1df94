"""A prepared corpus: the clips that can be trained on, and an account of those that cannot."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sifivits.config.schema import Config
from sifivits.data_utils.filelist import Row, Skipped
from sifivits.text.symbols import SymbolTable


@dataclass(frozen=True)
class Clip:
    row: Row
    entry: Path  # in the cache
    symbols: tuple[str, ...]
    frames: int
    seconds: float


@dataclass(frozen=True)
class Corpus:
    config: Config  # with the settings that were guessed from the corpus filled in
    train: list[Clip]
    val: list[Clip]
    skipped: list[Skipped]

    @property
    def clips(self) -> list[Clip]:
        return self.train + self.val

    @property
    def speakers(self) -> list[str]:
        return sorted({clip.row.speaker for clip in self.clips})

    @property
    def symbols(self) -> SymbolTable:
        return SymbolTable.covering(clip.symbols for clip in self.train)

    def report(self) -> dict[str, Any]:
        """What `sifivits prepare --json` writes."""
        return {
            "kept": len(self.clips),
            "seconds": sum(clip.seconds for clip in self.clips),
            "speakers": self.speakers,
            "skipped": [skip.as_json() for skip in self.skipped],
        }

    def summary(self) -> str:
        def amount(clips: list[Clip]) -> str:
            return f"{len(clips):,} clips ({sum(clip.seconds for clip in clips) / 60:,.1f} min)"

        return (
            f"Corpus: {amount(self.train)} to train on, {amount(self.val)} to validate, "
            f"{len(self.skipped):,} skipped. Speakers: {len(self.speakers)}. "
            f"Symbols: {len(self.symbols)} ({self.config.data.frontend})."
        )


def fingerprint(clips: list[Clip]) -> str:
    """Changes with anything that the networks see, but not with where the files lie."""
    digest = hashlib.sha256()
    for clip in clips:
        digest.update(repr((clip.entry.name, clip.row.speaker, clip.symbols)).encode())
    return digest.hexdigest()
