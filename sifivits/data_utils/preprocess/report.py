"""The preprocessing report: log messages, a table of speakers, JSON and plots."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from sifivits.data_utils.filelists.rows import Skipped
from sifivits.data_utils.preprocess.corpus import Clip, Corpus, clips_by_speaker, median_f0_of_clips
from sifivits.utils.errors import counted
from sifivits.utils.files import atomic_write

log = logging.getLogger(__name__)

FOLDER = "corpus"  # in a run's folder
FILE, MANIFEST_FILE = "report.json", "manifest.jsonl"
SHOWN_OF_A_KIND = 5
MAX_SPEAKERS = 9  # this many speakers get their own colour, and the rest share one
MAX_POINTS = 5000  # for each speaker

Groups = dict[str, list[Clip]]


def log_skipped(skipped: Sequence[Skipped]) -> None:
    for row, reason in skipped:
        log.warning("%s %s. Skipped.", row, reason)


def log_findings(corpus: Corpus) -> None:
    by_kind = defaultdict(list)
    for warning in corpus.warnings:
        by_kind[warning.kind].append(warning)
    for kind, warnings in by_kind.items():
        for warning in warnings[:SHOWN_OF_A_KIND]:
            log.warning("%s %s.", warning.row, warning.reason)
        if more := warnings[SHOWN_OF_A_KIND:]:
            log.warning("The report has %s more warnings of the kind `%s`.", f"{len(more):,}", kind)

    def amount(clips: list[Clip]) -> str:
        return (
            f"{counted(len(clips), 'clip')} ({sum(clip.seconds for clip in clips) / 60:,.1f} min)"
        )

    text, data = corpus.text, corpus.data
    frontend: str = data.frontend if text else "no transcripts"
    if text and text.has_tones:
        frontend += ", with tones"
    if text and len(text.languages) > 1:
        frontend += f", in {' and '.join(text.languages)}"
    log.info(
        "Corpus: %s to train on, %s to validate, %s skipped. Speakers: %d. Symbols: %d (%s).",
        *(amount(corpus.train), amount(corpus.val), f"{len(corpus.skipped):,}"),
        *(len(corpus.speakers), len(corpus.symbols), frontend),
    )
    if data.audio_only:
        log.info("Audio only: %s to train on.", amount(_trained_pieces(corpus)))


def _trained_pieces(corpus: Corpus) -> list[Clip]:
    return corpus.audio_only if corpus.text else corpus.train


def speaker_statistics(corpus: Corpus) -> dict[str, dict[str, Any]]:
    return {
        speaker: {
            "clips": len(clips),
            "hours": sum(clip.seconds for clip in clips) / 3600,
            "median_f0": median_f0_of_clips(clips),
            "f0_limits": list(corpus.f0_limits[speaker]),
            "languages": sorted({clip.sentence.language for clip in clips}),
        }
        for speaker, clips in clips_by_speaker(corpus.clips).items()
    }


def speaker_table(corpus: Corpus) -> list[list[str]]:
    rows = [["Speaker", "Clips", "Hours", "Median F0", "F0 limits"]]
    for speaker, stats in speaker_statistics(corpus).items():
        median = f"{stats['median_f0']:.0f} Hz" if stats["median_f0"] else "none"
        limits = "{:g} to {:g}".format(*stats["f0_limits"])
        rows.append([speaker, f"{stats['clips']:,}", f"{stats['hours']:.3f}", median, limits])
    return rows


def as_json(corpus: Corpus | None, skipped: Sequence[Skipped] = ()) -> dict[str, Any]:
    """The report of `sifivits prepare --json`. Without a corpus, it lists only the skipped rows."""
    clips = corpus.clips if corpus else []
    return {
        "kept": len(clips),
        "seconds": sum(clip.seconds for clip in clips),
        "audio_only_seconds": sum(x.seconds for x in _trained_pieces(corpus)) if corpus else 0,
        "speakers": corpus.speakers if corpus else [],
        "per_speaker": speaker_statistics(corpus) if corpus else {},
        "skipped": [skip.as_json() for skip in (corpus.skipped if corpus else skipped)],
        "warnings": [
            {"kind": kind, **row.as_json(), "reason": reason}
            for kind, row, reason in (corpus.warnings if corpus else [])
        ],
    }


def write_plots(corpus: Corpus, folder: Path) -> None:
    groups = _groups(corpus)
    for name, draw in {"lengths": _draw_lengths, "pitch": _draw_pitch}.items():
        figure = Figure(figsize=(11, 4), layout="constrained")
        left, right = figure.subplots(1, 2)
        draw(left, right, groups)
        # Pass the labels explicitly, because matplotlib would drop a label that starts with `_`.
        legend = right.legend(right.collections, groups, markerscale=2)
        for text in legend.get_texts():
            text.set_parse_math(False)
        with atomic_write(folder / f"{name}.png") as file:
            figure.savefig(file, format="png")


def _groups(corpus: Corpus) -> Groups:
    """Group the clips by legend label.

    The font lacks most scripts, so such a name is replaced by its row number in the speaker table.
    """
    labelled = [
        (name[:30] if max(name) < "\u0500" else f"speaker {index}", clips)
        for index, (name, clips) in enumerate(clips_by_speaker(corpus.clips).items(), start=1)
    ]
    labelled.sort(key=lambda pair: -len(pair[1]))
    others = [clip for _, clips in labelled[MAX_SPEAKERS:] for clip in clips]
    return dict(labelled[:MAX_SPEAKERS]) | ({"other speakers": others} if others else {})


def _draw_lengths(left: Axes, right: Axes, groups: Groups) -> None:
    left.hist([[clip.seconds for clip in clips] for clips in groups.values()], 40, stacked=True)
    left.set(title="length of clips", xlabel="seconds", ylabel="clips")
    for clips in groups.values():
        shown = clips[:: 1 + len(clips) // MAX_POINTS]
        points = [(clip.stats.speech_seconds, len(clip.sentence.phonemes)) for clip in shown]
        seconds, symbols = np.transpose(points)
        right.scatter(seconds, symbols, s=8, alpha=0.6)
    right.set(title="a point off the line may have a wrong transcript", xlim=(0, None))
    right.set(xlabel="seconds of speech", ylabel="symbols", ylim=(0, None))


def _draw_pitch(left: Axes, right: Axes, groups: Groups) -> None:
    pitches = [
        np.reshape([clip.pitch for clip in clips if clip.pitch], (-1, 3))
        for clips in groups.values()
    ]
    all_pitches = np.concatenate(pitches)
    low, high = (
        (0.9 * all_pitches.min(), 1.1 * all_pitches.max()) if len(all_pitches) else (50, 800)
    )
    for pitch in pitches:
        left.hist(pitch[:, 1], np.geomspace(low, high, 80).tolist(), alpha=0.6)
        shown = pitch[:: 1 + len(pitch) // MAX_POINTS]
        right.scatter(shown[:, 1], 12 * np.log2(shown[:, 2] / shown[:, 0]), s=8, alpha=0.6)
    left.set(title="median pitch of clips", ylabel="clips")
    right.set(title="an outlier may be another speaker or an F0 error")
    right.set(ylabel="semitones from the 5th to the 95th percentile", ylim=(0, None))
    ticks = [hz for hz in (50, 70, 100, 140, 200, 280, 400, 560, 800, 1100) if low <= hz <= high]
    for axes in (left, right):
        axes.set(xscale="log", xlabel="median F0 in Hz", xlim=(low, high))
        axes.set_xticks(ticks, [str(hz) for hz in ticks])
        axes.xaxis.set_minor_formatter(NullFormatter())
