"""A sentence word by word, for people to read."""

import itertools
import re
from collections.abc import Container
from typing import NamedTuple

from sifivits.text.sounds import Sentence, Sound


class Word(NamedTuple):
    text: str
    symbols: tuple[str, ...]
    tones: tuple[int, ...]  # 0 is none
    unknown: tuple[str, ...]  # those of its symbols that the voice leaves out


def words_of(sentence: Sentence, known: Container[str] | None = None) -> list[Word]:
    """Words are parted by spaces, and those with tones also where the front end parted them."""
    groups: list[list[Sound]] = []
    for (start, _), run in itertools.groupby(sentence.sounds, lambda sound: sound.span):
        sounds = list(run)
        if sentence.text[slice(*sounds[0].span)].isspace():
            continue
        last = groups[-1][-1] if groups else None
        spaced = last and re.search(r"\s", sentence.text[last.span[1] : start])
        if last is None or spaced or sounds[0].tone:
            groups.append([])
        groups[-1] += sounds
    return [
        Word(
            sentence.text[sounds[0].span[0] : sounds[-1].span[1]],
            tuple(sound.symbol for sound in sounds),
            tuple(sound.tone for sound in sounds),
            tuple(s.symbol for s in sounds if known is not None and s.symbol not in known),
        )
        for sounds in groups
    ]
