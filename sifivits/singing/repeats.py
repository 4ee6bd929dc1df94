"""The order in which the measures of a score are performed.

music21 can expand repeats, but it refuses common scores, such as one with two repeated sections
and no opening repeat sign. It also does not say which pass, and so which verse, a measure is in.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sifivits.singing.score import ScoreError

MAX_MEASURES = 10_000  # as performed


@dataclass
class Signs:
    """The length of one measure, and its signs that change the order."""

    place: str
    beats: float = 0
    opens_repeat: bool = False
    passes: int = 0  # if the measure closes a repeat, how often the section is performed
    endings: set[int] = field(default_factory=set)  # the passes of its volta bracket
    segno: bool = False
    coda: bool = False  # both "To Coda" and the start of the coda
    fine: bool = False
    da_capo: bool = False
    dal_segno: bool = False


class Visit(NamedTuple):
    measure: int  # an index
    verse: int  # counted from 1
    start: float  # in quarter notes


def performance_order(measures: Sequence[Signs]) -> Iterator[Visit]:
    """After D.C. or D.S., repeats are not taken again, and the last ending is used."""
    index, section_start, this_pass, time = 0, 0, 1, 0.0
    visits, jumps, is_after_jump = Counter[int](), set[int](), False
    codas = [index for index, signs in enumerate(measures) if signs.coda]
    for _ in range(MAX_MEASURES):
        if index == len(measures):
            return
        signs = measures[index]
        is_after_endings = index > 0 and measures[index - 1].endings and not signs.endings
        if index != section_start and (signs.opens_repeat or is_after_endings):
            section_start, this_pass = index, 1
        last_pass = _last_ending(measures, index)
        if signs.endings and (last_pass if is_after_jump else this_pass) not in signs.endings:
            index += 1
            continue
        visits[index] += 1
        yield Visit(index, max(visits[index], this_pass), time)
        time += signs.beats
        passes = max(signs.passes, last_pass, this_pass + 1 if signs.endings else 0)
        if signs.passes and not is_after_jump and this_pass < passes:
            index, this_pass = section_start, this_pass + 1
        elif is_after_jump and signs.fine:
            return
        elif is_after_jump and index in codas[:-1]:
            index, is_after_jump = codas[-1], False
            section_start, this_pass = index, 1
        elif (signs.da_capo or signs.dal_segno) and index not in jumps:
            jumps.add(index)
            index = 0 if signs.da_capo else _segno_before(measures, index)
            this_pass, is_after_jump = 1, True
        else:
            index += 1
            if signs.passes:
                section_start, this_pass = index, 1
    raise ScoreError(
        f"with its repeats, the score has over {MAX_MEASURES:,} measures. Check the repeats."
    )


def _last_ending(measures: Sequence[Signs], index: int) -> int:
    """The highest pass among the volta brackets from this measure on, or 0 outside a bracket."""
    last = 0
    while index < len(measures) and measures[index].endings:
        last, index = max(last, *measures[index].endings), index + 1
    return last


def _segno_before(measures: Sequence[Signs], jump: int) -> int:
    if not (segnos := [index for index in range(jump + 1) if measures[index].segno]):
        raise ScoreError(f"{measures[jump].place}: D.S. has no segno before it. Add the segno.")
    return segnos[-1]
