"""What preprocessing stores so that it need not be done again. All of it may be deleted.

All runs share the entries of decoded audio, F0 and BERT features, each named by a hash of its
input. With its own manifest, a run need not even hash or phonemise its clips again.
"""

import contextlib
import hashlib
import io
import json
import logging
import threading
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from sifivits.audio.decoding import UnreadableError, stated_seconds
from sifivits.audio.recording import (
    AudioStats,
    Piece,
    Recording,
    analyse,
    analyse_samples,
    check_length,
)
from sifivits.config.keys import settings_with
from sifivits.config.schema import Config, DataConfig, Role
from sifivits.text.bert import BertEncoder, BertFeatures
from sifivits.text.lexicon import DictionaryEntry
from sifivits.text.version import frontend_version
from sifivits.utils.files import atomic_write
from sifivits.utils.records import Record, from_builtins, to_builtins
from sifivits.utils.terminal import track

log = logging.getLogger(__name__)

CACHE_VERSION = 3  # raise it when the same settings would give other audio or F0
MANIFEST_VERSION = 2  # raise it when the same inputs would give another result
NOT_INPUTS = {"train", "val", "audio_only", "val_clips", "max_skipped"}  # of any one row's result
FULL_SCALE = 32767
BERT_BATCH_SIZE = 32
LARGE_FILE_BYTES = 2**25  # the header of a larger file is checked before the file is hashed
READ_ERRORS = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)

# NumPy parses headers with `ast`, which in Python 3.11 can fail if two threads use it at once.
_PARSER_LOCK = threading.Lock()


class CachedRecording(NamedTuple):
    entry: Path
    audio_hash: str  # of the original file
    recording: Recording


class Manifest:
    """`corpus/manifest.jsonl`. Without a path, it remembers nothing and cannot be saved.

    Each line holds one result, under a key that covers its inputs, such as a row and the size and
    times of its audio file. The first line covers the settings.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path, self._header = path, b""
        # The lines by their keys. A line is parsed only when it is needed, to save memory.
        self._stored: dict[str, bytes] = {}
        self._used: dict[str, bytes] = {}

    def load(self, config: Config, dictionary: Sequence[DictionaryEntry]) -> None:
        """Read the stored results, if they were made with the same settings."""
        versions = [MANIFEST_VERSION, CACHE_VERSION, frontend_version()]
        data = config.data.model_dump(exclude=NOT_INPUTS)
        self._header = _line("settings", hash_of(versions, data, config.audio, dictionary))
        if self.path is not None and self.path.is_file():
            with self.path.open("rb") as file:
                if file.readline() == self._header:
                    self._stored = {line[2:34].decode(errors="replace"): line for line in file}

    def save(self) -> None:
        if self.path is not None and self._used != self._stored:
            with atomic_write(self.path) as file:
                file.writelines([self._header, *self._used.values()])

    def get(self, key: str, kind: type[Record]) -> Record | None:
        if key not in self._stored:
            return None
        try:
            result = from_builtins(json.loads(self._stored[key])[1], kind)
        except (ValueError, LookupError) as error:
            log.warning("%s is damaged (%s), and is rebuilt.", self.path, error)
            return None
        self._used[key] = self._stored[key]
        return result

    def put(self, key: str, result: object) -> None:
        self._used[key] = _line(key, result)


def cache_folder(data: DataConfig) -> Path:
    return Path(data.cache_dir or platformdirs.user_cache_dir("sifivits"))


def cached_recording(path: Path, config: Config) -> CachedRecording:
    with contextlib.suppress(OSError):  # hashing reports it
        if path.stat().st_size > LARGE_FILE_BYTES and (seconds := stated_seconds(path)):
            check_length(seconds, config)
    file_hash = hash_file(path)
    entry = _entry(config.data, "recordings", file_hash, settings_with(Role.CACHE, config))
    recording = _read_or_make(entry, partial(analyse, path, config), path)
    for seconds in (recording.stats.file_seconds, recording.stats.seconds):
        check_length(seconds, config)
    return CachedRecording(entry, file_hash[:16], recording)


def cached_piece(piece: Piece, path: Path, file_hash: str, config: Config) -> CachedRecording:
    """The first piece has the file's own hash, so that a short file is the same with any text."""
    key = f"{file_hash} {piece.span}"
    entry = _entry(config.data, "recordings", key, settings_with(Role.CACHE, config))
    make = partial(analyse_samples, piece.wave[:, None], config.audio.sample_rate, config)
    audio_hash = hashlib.sha256(key.encode()).hexdigest() if piece.span[0] else file_hash
    return CachedRecording(entry, audio_hash[:16], _read_or_make(entry, make, path))


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UnreadableError(error) from error


def hash_of(*parts: object) -> str:
    """A key of 32 characters."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def file_stamp(path: Path) -> str | None:
    """This changes when the file does. The ctime also shows a copy that kept the old mtime."""
    try:
        status = path.stat()
    except OSError:
        return None  # whoever reads the file reports the error
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def read_recording(entry: Path) -> Recording:
    wave, f0, stats = _read_arrays(entry, "wave", "f0", "stats")
    return Recording(wave.astype(np.float32) / FULL_SCALE, f0, AudioStats(*stats.tolist()))


def bert_entry(text: str, data: DataConfig) -> Path:
    return _entry(data, "context", data.context_revision, data.context_layer, text)


def cache_bert_features(texts: Iterable[str], bert: BertEncoder, data: DataConfig) -> None:
    missing = [text for text in dict.fromkeys(texts) if not bert_entry(text, data).exists()]
    if missing:
        log.info("Reading %d texts with %s on %s.", len(missing), bert.name, bert.device)
    missing.sort(key=len)  # texts of similar length need little padding
    for start in track(range(0, len(missing), BERT_BATCH_SIZE), "Computing BERT features"):
        batch = missing[start : start + BERT_BATCH_SIZE]
        for text, features in zip(batch, bert.encode(batch), strict=True):
            with atomic_write(bert_entry(text, data)) as file:
                np.savez(file, vectors=features.vectors, spans=features.spans)


def read_bert_features(entry: Path) -> BertFeatures:
    return BertFeatures(*_read_arrays(entry, "vectors", "spans"))


def _read_or_make(entry: Path, make: Callable[[], Recording], source: Path) -> Recording:
    try:
        if entry.exists():
            return read_recording(entry)
    except READ_ERRORS as error:
        log.warning("%s: its cache entry is damaged (%s), and is rebuilt.", source, error)
    recording = make()
    # 16 bits halve the size of the cache, and their noise is below the spectrogram's floor.
    samples = np.round(recording.wave * FULL_SCALE).astype(np.int16)
    with atomic_write(entry) as file:
        np.savez(file, wave=samples, f0=recording.f0, stats=np.array(recording.stats))
    return recording


def _read_arrays(entry: Path, *names: str) -> list[Any]:
    content = io.BytesIO(entry.read_bytes())
    with _PARSER_LOCK, np.load(content) as stored:
        return [stored[name] for name in names]


def _entry(data: DataConfig, kind: str, *key: object) -> Path:
    name = hashlib.sha256(repr((CACHE_VERSION, *key)).encode()).hexdigest()[:32]
    return cache_folder(data) / kind / name[:2] / f"{name}.npz"


def _line(key: str, result: object) -> bytes:
    return json.dumps([key, to_builtins(result)], separators=(",", ":")).encode() + b"\n"
