"""`sifivits slice`: cutting long recordings into a corpus folder."""

import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sifivits.audio.decoding import UnusableAudioError, sample_rate_of
from sifivits.audio.io import write_recording
from sifivits.audio.levels import Wave
from sifivits.curation import packing, pauses
from sifivits.curation.packing import Cut
from sifivits.curation.pauses import Interval
from sifivits.curation.script import Script, read_script
from sifivits.curation.transcription import WordGroup, group_by_pauses, transcribe
from sifivits.metrics.asr import ENGLISH, MULTILINGUAL, AsrModel
from sifivits.text.detection import detect_language
from sifivits.text.languages import base_language
from sifivits.utils.devices import best_device
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import atomic_write, read_text, short_hash
from sifivits.utils.terminal import format_duration, printable

log = logging.getLogger(__name__)

# Aligning a script tolerates ASR errors, so widely spoken languages get a faster model.
ALIGNMENT_MODELS = {"en": ENGLISH} | dict.fromkeys(
    ("de", "es", "fr", "it", "nl", "pt"), "openai/whisper-base"
)
LIST, SEGMENTS = "metadata.csv", "segments.jsonl"
DOUBTFUL, LEFT_OUT = "doubtful.txt", "left_out.txt"
LISTS = (LIST, SEGMENTS, DOUBTFUL, LEFT_OUT)
MAX_SHARED_SECONDS = 0.3  # two clips may both have a part of the pause between them
NOT_FOUND = "Not found in the audio: "
STATE = ".slice"  # the transcripts so far, and a mark for each version of a file that we wrote

Record = dict[str, Any]  # a line of segments.jsonl


def slice_recordings(
    recordings: Sequence[Path],
    folder: Path,
    *,
    script_path: Path | None = None,
    language: str | None = None,
    asr_model: str | None = None,
) -> None:
    """Add clips to the folder. Its earlier clips, and the user's edits of their rows, stay."""
    rates = {path: _sample_rate(path) for path in recordings}
    hashes = {path: short_hash(path) for path in recordings}  # a file may be moved or replaced
    text = read_script(script_path) if script_path else None
    language = language or (detect_language(text.splitlines()) if text else None)
    model = asr_model or _default_asr_model(language, has_script=bool(text))
    asr = AsrModel(language, model, best_device(), can_be_left_out=False)

    earlier = _read_records(folder)
    others = [record for record in earlier if record["hash"] not in hashes.values()]
    clips_by_source, records = Counter(record["source"] for record in others), list(earlier)
    for path in recordings:
        if kept := clips_by_source[str(path.resolve())]:
            log.warning(
                "%s has changed since it was sliced. The list keeps its %s from then. "
                "If you do not want them, slice into a new folder.",
                path,
                counted(kept, "clip"),
            )
    notes, found, script = _earlier_notes(folder, others), set[int](), None
    for path, rate in rates.items():
        try:
            intervals = pauses.speech_intervals(pauses.frame_levels(path))
        except UnusableAudioError as error:
            raise UserError(f"{path} {error}.") from error
        if not intervals:
            raise UserError(f"{path} has no speech, only steady noise. Leave it out.")
        if not asr.language:
            asr.detect_language(_longest_window(path, intervals), pauses.RATE)
            log.info(
                "The language is detected as %s. If that is wrong, set --language.", asr.language
            )
        word_groups = group_by_pauses(transcribe(path, intervals, asr, folder / STATE), intervals)
        if text:
            script = script or Script(text, language or asr.language)
            pieces, read = packing.scripted_pieces(word_groups, script, language or asr.language)
            found |= read
        else:
            pieces = list(packing.transcribed_pieces(word_groups))
        cuts = packing.pack(pieces, intervals)
        own = [
            Cut(x["start"], x["end"], x["text"], "") for x in records if x["hash"] == hashes[path]
        ]
        cuts = [cut for cut in cuts if not any(_overlap(cut, old) for old in own)]
        if own:
            log.info(
                "%s keeps its %s from before. To cut it afresh, slice into a new folder.",
                *(path, counted(len(own), "clip")),
            )
        records += _write_clips(path, hashes[path], rate, cuts, folder)
        notes += _left_out(path, word_groups, intervals, sorted([*own, *cuts]))
    if script:
        unread = (x for index, x in enumerate(script.sentences) if index not in found)
        notes += [NOT_FOUND + sentence for sentence in unread]
    texts = " ".join(record["text"] for record in records)  # also from earlier recordings
    notes = [note for note in dict.fromkeys(notes) if note.removeprefix(NOT_FOUND) not in texts]
    _write_lists(folder, records, earlier, notes)


def _write_lists(
    folder: Path, records: list[Record], earlier: list[Record], notes: list[str]
) -> None:
    _check_not_edited(folder)
    _write(folder / LEFT_OUT, list(map(printable, notes)))
    if not records:
        raise UserError(
            f"No clip could be cut. {folder / LEFT_OUT} shows what was heard. "
            "Check that the script and --language belong to the recordings."
        )
    new = records[len(earlier) :]
    doubtful = _append(
        folder / DOUBTFUL,
        {x["path"]: f"{x['warning']}: {x['text']}" for x in new if "warning" in x},
    )
    rows = _append(folder / LIST, {record["path"]: record["text"] for record in new})
    # This comes last, so that after a kill the same command adds the same rows.
    _write(folder / SEGMENTS, [json.dumps(record) for record in records])
    length = format_duration(sum(record["end"] - record["start"] for record in records))
    log.info("%s has %s. All clips last %s.", folder / LIST, counted(len(rows), "row"), length)
    for name, lines, noun in ((LEFT_OUT, notes, "omission"), (DOUBTFUL, doubtful, "doubtful clip")):
        if lines:
            log.info("%s lists %s.", folder / name, counted(len(lines), noun))


def _overlap(cut: Cut, other: Cut) -> bool:
    return min(cut.end, other.end) - max(cut.start, other.start) > MAX_SHARED_SECONDS


def _append(path: Path, rows: dict[str, str]) -> list[str]:
    """Add the rows, given by their clip's path, that the list lacks. Return all its lines."""
    text = read_text(path) if path.is_file() and path.stat().st_size else ""
    lines = text.splitlines() + [
        f"{clip}|{rest}" for clip, rest in rows.items() if clip not in text
    ]
    if rows or not path.exists():
        _write(path, lines)
    return lines


def _earlier_notes(folder: Path, records: list[Record]) -> list[str]:
    """What was left out of the recordings that this command does not cut again."""
    marks = {f" of {Path(record['source']).name}: " for record in records}
    marks |= {NOT_FOUND} if records else set()
    lines = (
        (folder / LEFT_OUT).read_text("utf-8").splitlines() if (folder / LEFT_OUT).exists() else []
    )
    return [line for line in lines if any(mark in line for mark in marks)]


def _sample_rate(path: Path) -> int:
    try:
        return sample_rate_of(path)
    except UnusableAudioError as error:
        raise UserError(f"{path} {error}.") from error


def _longest_window(path: Path, intervals: Sequence[Interval]) -> Wave:
    window = max(pauses.asr_windows(intervals), key=lambda times: times[1] - times[0])
    return next(pauses.cut(path, pauses.RATE, [window]))


def _write_clips(
    path: Path, digest: str, rate: int, cuts: list[Cut], folder: Path
) -> Iterator[Record]:
    source = path.resolve()
    # The hash keeps apart two recordings with the same name.
    stem = re.sub(r"\W+", "_", path.stem)[:40] + "_" + digest[:4]
    waves = pauses.cut(path, rate, [(cut.start, cut.end) for cut in cuts])
    for (start, end, text, warning), wave in zip(cuts, waves, strict=True):
        # With the length in the name, a new cut never replaces a clip that the old list names.
        name = f"wavs/{stem}_{round(1000 * start):08d}_{round(1000 * (end - start))}.flac"
        write_recording(folder / name, wave / max(1, np.abs(wave).max()), rate)
        times = {"start": start, "end": round(start + len(wave) / rate, 3)}
        record = {"path": name, "source": str(source), "hash": digest, **times, "text": text}
        yield record | ({"warning": warning} if warning else {})


def _left_out(
    path: Path, word_groups: Sequence[WordGroup], intervals: Sequence[Interval], cuts: list[Cut]
) -> Iterator[str]:
    starts = np.array([cut.start for cut in cuts])
    for first, last, words in word_groups:
        start, end = intervals[first][0], intervals[last][1]
        index = np.searchsorted(starts, (start + end) / 2) - 1
        if index < 0 or cuts[index].end < (start + end) / 2:
            heard = "".join(word.text for word in words).strip() or "(no words)"
            yield f"Left out at {format_duration(start)} of {path.name}: {heard}"


def _default_asr_model(language: str | None, *, has_script: bool) -> str:
    if not (has_script and language):
        return MULTILINGUAL  # the transcripts need punctuation, which only Whisper writes
    return ALIGNMENT_MODELS.get(base_language(language), MULTILINGUAL)


def _read_records(folder: Path) -> list[Record]:
    path = folder / SEGMENTS
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def _write(path: Path, lines: Sequence[str]) -> None:
    content = "".join(f"{line}\n" for line in lines).encode(errors="replace")
    for target, written in ((_mark(path, content), b""), (path, content)):
        with atomic_write(target) as file:
            file.write(written)


def may_be_written(path: Path) -> bool:
    """Two lists are only added to, so the user may edit them. The others must be unchanged."""
    if path.name in (LIST, DOUBTFUL) and (path.parent / SEGMENTS).is_file():
        return True
    return _mark(path, path.read_bytes()).exists()


def _check_not_edited(folder: Path) -> None:
    """The command has checked this at its start, but transcribing may have taken hours."""
    for path in (folder / name for name in LISTS):
        if path.is_file() and path.stat().st_size and not may_be_written(path):
            raise UserError(
                f"{path} was edited meanwhile, so it is not replaced. "
                "Rename that file, and run the same command again."
            )


def _mark(path: Path, content: bytes) -> Path:
    return path.parent / STATE / f"{path.name}.{_hash(content)}"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
