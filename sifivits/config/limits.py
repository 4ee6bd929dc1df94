"""Limits on a config's size, so that a wrong or hostile file is refused at once."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from sifivits.utils.errors import UserError

# A config that sets every key has about 5 kB, 500 keys and values, and 5 levels.
MOST_BYTES, MOST_VALUES, MOST_DEPTH = 500_000, 20_000, 20


def check_file(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path}: a config has at most {MOST_BYTES:,} bytes. Is it the right file?")


def check_yaml_text(text: str, place: str) -> None:
    """Before any tree is built, as that recurses."""
    depth = count = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        count += isinstance(event, yaml.NodeEvent)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MOST_DEPTH:
            raise too_deep(place)
        if count > MOST_VALUES:
            raise _too_many(place)


def check_tree(root: Any, place: str) -> None:
    """Of values or YAML nodes. Counted as expanded, since a few aliases can stand for billions."""
    level, count = [root], 0
    for _ in range(MOST_DEPTH + 1):
        parts = (part for each in level for part in _parts_of(each))
        level = list(itertools.islice(parts, MOST_VALUES + 1))
        if (count := count + len(level)) > MOST_VALUES:
            raise _too_many(place)
    if level:
        raise too_deep(place)


def too_deep(place: str) -> UserError:
    return UserError(f"{place}: a config nests at most {MOST_DEPTH} levels deep. Flatten it.")


def _too_many(place: str) -> UserError:
    return UserError(f"{place}: a config has at most {MOST_VALUES:,} keys and values. Remove some.")


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, yaml.MappingNode):
        return itertools.chain.from_iterable(value.value)
    if isinstance(value, yaml.SequenceNode):
        return value.value
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
