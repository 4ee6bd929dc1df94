"""A record of what reading leaves out of a text, for a caller who must report it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SKIPPED: ContextVar[list[str] | None] = ContextVar("skipped", default=None)


@contextmanager
def collect_skipped() -> Iterator[list[str]]:
    """Yield a list that receives the words and symbols that this thread leaves out."""
    skipped: list[str] = []
    token = _SKIPPED.set(skipped)
    try:
        yield skipped
    finally:
        _SKIPPED.reset(token)


def note_skipped(parts: Iterable[str]) -> None:
    if (skipped := _SKIPPED.get()) is not None:
        skipped += parts
