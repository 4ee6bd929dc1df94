"""Reading files, and writing them whole or not at all."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sifivits.utils.encodings import decode_text
from sifivits.utils.errors import UserError


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{path}: cannot be written ({error.strerror}). Free some space or use another place."
        ) from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is written, even if writers race."""
    with explaining_write_errors(path):
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()  # nor must a link
        temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                yield file
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def encode_json(content: object) -> bytes:
    return (
        json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
    )


def write_json(path: Path, content: object) -> None:
    with atomic_write(path) as file:
        file.write(encode_json(content))


def short_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]
