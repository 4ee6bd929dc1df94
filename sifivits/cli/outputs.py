"""Checking a command's outputs before any work starts, so that none replaces a user's file.

An existing file is replaced only if it is an earlier result of the same kind. A result that users
edit must also be unchanged.
"""

import hashlib
import json
import logging
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import platformdirs

from sifivits.audio.io import SUFFIXES, is_own_audio
from sifivits.checkpoint import builtin
from sifivits.utils import html
from sifivits.utils.errors import UserError
from sifivits.utils.files import short_hash, write_text
from sifivits.utils.system import name_fault

log = logging.getLogger(__name__)

PREFIX_BYTES = 4096


class Kind(NamedTuple):
    name: str  # continues "It is not ... that sifivits wrote". Empty: it "may have edits"
    is_earlier_result: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()  # empty if any name will do


class Output(NamedTuple):
    path: Path | None  # None if the user did not ask for this output
    kind: Kind


def check_outputs(outputs: Iterable[Output], inputs: Iterable[Path | str | None]) -> None:
    named = {_identity(Path(path)) for path in inputs if path}
    for path, kind in outputs:
        if path is None:
            continue
        if kind.suffixes and path.suffix.lower() not in kind.suffixes:
            *others, last = kind.suffixes
            raise UserError(f"{path}: the name must end in {', '.join(others)} or {last}.")
        _check_writable(path)
        if path.exists() and not path.is_file():
            continue  # writing to a pipe or a device replaces nothing
        if (identity := _identity(path)) in named:
            raise UserError(f"{path} is named twice, and would be overwritten. Use another name.")
        named.add(identity)
        if path.exists() and path.stat().st_size and not kind.is_earlier_result(path):
            cause = f"is not {kind.name} that sifivits wrote" if kind.name else "may have edits"
            raise UserError(
                f"{path} exists, and {cause}. "
                "Use another name, or delete that file if you no longer need it."
            )


def _identity(path: Path) -> object:
    """This is equal for two names of one file, whether they are links or differ in case."""
    # pathlib raises an error for a long name. Some drives on Windows give every file the inode 0.
    if os.path.exists(path) and path.stat().st_ino:  # noqa: PTH110
        return path.stat().st_dev, path.stat().st_ino
    return os.path.normcase(os.path.realpath(path))


def _check_writable(path: Path) -> None:
    target = Path(os.path.realpath(path))
    places = (target, *target.parents)
    existing = next(filter(os.path.lexists, places), places[-1])  # a drive may be missing
    if target.parent == builtin.FOLDER.resolve():
        cause = "That folder holds the built-in voice"
    elif fault := next(filter(None, map(name_fault, target.parts[1:])), None):
        cause = f"A name in the path {fault}"
    elif path.is_dir():
        cause = "Is a directory"
    elif path.exists() and not path.is_file():
        return
    elif existing.is_symlink():
        cause = "Too many levels of symbolic links"
    elif existing != target and not existing.is_dir():
        cause = f"{existing} is not a folder"
    elif existing == target and not (
        target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)
    ):
        cause = "It is write-protected"
    elif not os.access(target.parent if existing == target else existing, os.W_OK | os.X_OK):
        cause = "Permission denied"
    else:
        return
    raise UserError(f"{path}: cannot be written ({cause}). Use another place.")


def _is_json_with(*keys: str) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        if not _starts_with(b"{")(path):
            return False
        try:
            return set(keys) <= json.loads(path.read_bytes()).keys()
        except (ValueError, RecursionError):
            return False

    return check


def _starts_with(*prefixes: bytes) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(PREFIX_BYTES).startswith(prefixes)

    return check


def remember(path: Path) -> None:
    """Record a result that users edit, so that it is replaced only while it is unchanged."""
    try:
        if path.is_file():
            write_text(_record_of(path), short_hash(path))
    except UserError as error:
        log.warning("A later command will not replace %s. %s", path, error)


def _is_unedited(path: Path) -> bool:
    record = _record_of(path)
    return record.is_file() and record.read_bytes() == short_hash(path).encode()


def _record_of(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
    return platformdirs.user_cache_path("sifivits") / "outputs" / name


def _is_eval_report(path: Path) -> bool:
    forms = ("voice", "recordings"), ("voices", "differences")
    return any(_is_json_with(*keys)(path) for keys in forms)


def _is_own_export(path: Path) -> bool:
    from sifivits.export.voice import is_export

    return is_export(path)


AUDIO = Kind("audio", is_own_audio, SUFFIXES)
TIMESTAMPS = Kind("", _is_unedited, (".json", ".srt", ".vtt"))
PROSODY = Kind("a prosody file", _is_json_with("text", "phrases"))
CORPUS_REPORT = Kind("a corpus report", _is_json_with("kept", "skipped"))
EVAL_REPORT = Kind("an evaluation report", _is_eval_report)
UNEDITED = Kind("", _is_unedited)
SUSPECTS = Kind("a report of suspects", _is_json_with("clips", "suspects"))
EDITED = Kind("", lambda _: False)  # the user is expected to edit such a file
PAGE = Kind("a report page", _starts_with(html.OPENING.encode()))
EXPORT = Kind("an export", _is_own_export, (".onnx", ".pth"))
TOKENS = Kind("a file of tokens", _starts_with(b"_ 0\n"))
PIPER_CONFIG = Kind("a Piper config", _is_json_with("phoneme_id_map", "hop_length"))
