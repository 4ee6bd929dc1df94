"""The error for faults that the user can mend, and help with wording it."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A fault in the input or surroundings. The message names the place, cause and mend."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the closest choice; empty if none is close."""
    closest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {closest[0]}?" if closest else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some_of(items: Iterable[str], limit: int = 10) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
