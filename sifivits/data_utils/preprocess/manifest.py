"""`corpus/manifest.jsonl`, with which a later launch need not hash, decode or phonemise again.

Each line holds the result of one row, under a key that covers the row and the size and times of
its audio file. The first line covers the settings. The file is only a cache, and may be deleted.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sifivits.audio.decoding import UNREADABLE
from sifivits.audio.recording import AudioStats
from sifivits.config.schema import Config
from sifivits.data_utils.filelists.rows import Row, Skipped
from sifivits.data_utils.preprocess.cache import CACHE_VERSION
from sifivits.data_utils.preprocess.corpus import Clip, F0Limits
from sifivits.text.frontends.base import Phoneme, Sentence
from sifivits.text.lexicon import DictionaryEntry
from sifivits.text.version import frontend_version
from sifivits.utils.files import atomic_write

log = logging.getLogger(__name__)

MANIFEST_VERSION = 1  # raise it when a record gets other fields


class _PhonemePool(dict[str, Phoneme]):
    """Parses each distinct phoneme once. Equal phonemes then also share their memory."""

    def __missing__(self, text: str) -> Phoneme:
        tone, start, end, symbol = text.split(" ", 3)
        self[text] = Phoneme(symbol, int(tone), (int(start), int(end)))
        return self[text]


class Manifest:
    """Without a path, it remembers nothing from earlier launches and cannot be saved."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._stored: dict[str, dict[str, Any]] = {}
        self._used: dict[str, dict[str, Any]] = {}
        self._header, self._changed, self._pool = "", False, _PhonemePool()

    def load(self, config: Config, dictionary: Sequence[DictionaryEntry]) -> None:
        """Read the stored results, if they were made with the same settings."""
        versions = [MANIFEST_VERSION, CACHE_VERSION, frontend_version()]
        data = config.data.model_dump(exclude={"train", "val", "val_clips", "max_skipped"})
        self._header = json.dumps({"settings": key_of(versions, data, config.audio, dictionary)})
        if self.path is None or not self.path.is_file():
            return
        try:
            with self.path.open(encoding="utf-8") as file:
                if file.readline().rstrip() == self._header:
                    self._stored = {record["key"]: record for record in map(json.loads, file)}
        except (ValueError, LookupError, TypeError) as error:
            log.warning("%s is damaged (%s), and is rebuilt.", self.path, error)

    def save(self) -> None:
        if self.path is not None and (self._changed or len(self._used) != len(self._stored)):
            with atomic_write(self.path) as file:
                lines = (self._header, *map(json.dumps, self._used.values()))
                file.writelines(f"{line}\n".encode() for line in lines)

    def f0_limits(self, key: str) -> F0Limits | None:
        if (record := self._stored.get(key)) is None:
            return None
        low, high = self._used.setdefault(key, record)["f0_limits"]
        return low, high

    def add_f0_limits(self, key: str, limits: F0Limits) -> None:
        self._add({"key": key, "f0_limits": limits})

    def result(self, key: str, row: Row) -> Clip | Skipped | None:
        """None if the row is new, if it could not be read, or if its cache entry has changed."""
        if (record := self._stored.get(key)) is None:
            return None
        if "entry" in record and file_stamp(Path(record["entry"])) != record["entry_stamp"]:
            return None
        if record.get("skipped", "").startswith(UNREADABLE):
            return None
        self._used[key] = record
        if "skipped" in record:
            return Skipped(row, record["skipped"])
        phonemes = tuple(map(self._pool.__getitem__, record["phonemes"]))
        return Clip(
            row=row,
            sentence=Sentence(record["text"], record["language"], phonemes),
            entry=Path(record["entry"]),
            audio_hash=record["audio_hash"],
            frames=record["frames"],
            stats=AudioStats(*record["stats"]),
            pitch=tuple(record["pitch"]),
            kana_warning=record["kana_warning"],
        )

    def add(self, key: str, result: Clip | Skipped) -> None:
        record: dict[str, Any] = {"key": key, "path": result.row.path}
        if isinstance(result, Skipped):
            return self._add(record | {"skipped": result.reason})
        sentence = result.sentence
        record |= {
            "text": sentence.text,
            "language": sentence.language,
            "phonemes": [f"{p.tone} {p.span[0]} {p.span[1]} {p.symbol}" for p in sentence.phonemes],
            "entry": str(result.entry),
            "entry_stamp": file_stamp(result.entry),
            "audio_hash": result.audio_hash,
            "frames": result.frames,
            "stats": result.stats,
            "pitch": result.pitch,
            "kana_warning": result.kana_warning,
        }
        self._add(record)

    def _add(self, record: dict[str, Any]) -> None:
        self._used[record["key"]], self._changed = record, True


def key_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def file_stamp(path: Path | None) -> str | None:
    """This changes when the file does. The ctime also shows a copy that kept the old mtime."""
    try:
        status = path.stat() if path else None
    except OSError:
        return None  # whoever reads the file reports the error
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else None
