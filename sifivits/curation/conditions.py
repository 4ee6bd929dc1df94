"""Dividing a speaker's clips by their recording conditions: the person, and the bandwidth.

A rare condition is a fault of its clips. A frequent one is a fact about the corpus, and its clips
are compared only with each other.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.curation.diarization import (
    MAYBE_OTHER_SPEAKER,
    OTHER_SPEAKER,
    Embeddings,
    cluster_speakers,
    nearest_clusters,
)
from sifivits.data_utils.preprocess.corpus import Clip, ClipWarning
from sifivits.utils.errors import counted, some_of

MIN_CLIPS_OF_A_SPEAKER = 3  # fewer are judged as single outliers, which may have another cause
GAP_OCTAVES, NARROW_OCTAVES = 0.25, 0.4
RARE_CLIPS, RARE_SHARE = 2, 0.03


class Conditions(NamedTuple):
    groups: list[list[int]]  # the indices of each condition's clips, except for those with a fault
    faults: list[ClipWarning]
    notes: list[str]


def find_conditions(clips: Sequence[Clip], embeddings: Embeddings, rate: int) -> Conditions:
    """The clips have one speaker's name and one style."""
    name, faults, notes = clips[0].row.speaker, [], []
    main, *others = clusters = _speakers(embeddings, OTHER_SPEAKER)
    for number, cluster in enumerate(others, start=2):
        reason = f"is by speaker {number} of {len(clusters)} under the name {name!r}"
        faults += [ClipWarning("speaker", clips[index].row, reason) for index in cluster]
    if others:
        notes.append(
            f"{len(clusters)} speakers have the name {name!r}. {_places(clips, clusters)} "
            "To keep them all, give each a name in a speaker column."
        )
    elif len(similar := _speakers(embeddings, MAYBE_OTHER_SPEAKER)) > 1:
        notes.append(
            f"The clips of {name!r} have {len(similar)} different sounds, which may be speakers, "
            f"styles or microphones. Listen to a clip of each. {_places(clips, similar)}"
        )

    bandwidths = np.array([min(clip.stats.bandwidth, rate / 2) for clip in clips])
    usual, groups = np.median(bandwidths[main]), []
    for group in _split_at_gaps(main, np.log2(bandwidths)):
        hz = np.median(bandwidths[group])
        as_narrow = np.sum(bandwidths[main] <= bandwidths[group].max())
        is_rare = as_narrow <= max(RARE_CLIPS, RARE_SHARE * len(main))
        if is_rare and np.log2(usual / hz) > NARROW_OCTAVES:
            reason = f"reaches only {hz / 1000:.1f} kHz, and the others reach {usual / 1000:.1f}"
            faults += [ClipWarning("bandwidth", clips[index].row, reason) for index in group]
        else:
            groups.append(group)
    if len(frequent := [group for group in groups if len(group) > RARE_CLIPS]) > 1:
        sizes = [f"{len(x)} reach {np.median(bandwidths[x]) / 1000:.1f} kHz" for x in frequent]
        notes.append(
            f"The clips of {name!r} have several bandwidths: {some_of(sizes)}. They can all be "
            "used, but some sentences of the voice may then sound duller than others."
        )
    return Conditions(groups, faults, notes)


def _speakers(embeddings: Embeddings, max_similarity: float) -> list[list[int]]:
    """The indices of each speaker's clips, with the most frequent speaker first."""
    clusters = cluster_speakers(embeddings, max_similarity)
    labels = nearest_clusters(embeddings, clusters)
    labels[np.bincount(labels)[labels] < MIN_CLIPS_OF_A_SPEAKER] = 0
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _split_at_gaps(members: list[int], octaves: NDArray[np.float64]) -> list[list[int]]:
    ordered = np.array(sorted(members, key=octaves.__getitem__))
    gaps = np.flatnonzero(np.diff(octaves[ordered]) > GAP_OCTAVES)
    return [sorted(group.tolist()) for group in np.split(ordered, gaps + 1)]


def _places(clips: Sequence[Clip], groups: list[list[int]]) -> str:
    """Name the lines of each group, as in "lines 1 to 8, 12"."""
    sentences = []
    for number, group in enumerate(groups, start=1):
        rows = [clips[index].row for index in group]
        lines = sorted(row.line for row in rows if row.filelist == rows[0].filelist)
        steps = itertools.groupby(enumerate(lines), key=lambda pair: pair[1] - pair[0])
        runs = ([line for _, line in run] for _, run in steps)
        spans = some_of(f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs)
        sentences.append(
            f"Group {number} has {counted(len(rows), 'clip')}, in lines {spans} of "
            f"{rows[0].filelist}."
        )
    return " ".join(sentences)
