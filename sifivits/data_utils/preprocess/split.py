"""The split into training and validation clips. A validation clip is never trained on."""

import csv
import io
import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from sifivits.audio.decoding import UnusableAudioError
from sifivits.audio.io import write_recording
from sifivits.audio.overlap import ClipFinder
from sifivits.config.schema import Config, DataConfig
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.rows import Row, Skipped, text_to_read
from sifivits.data_utils.preprocess.cache import Manifest, file_stamp, hash_of, read_recording
from sifivits.data_utils.preprocess.corpus import Clip, Corpus, words_of_clip
from sifivits.utils.concurrency import map_in_threads
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import write_text
from sifivits.utils.seeds import derive_seed

log = logging.getLogger(__name__)

MIN_CLIPS_TO_VALIDATE, MAX_VALIDATED_SPEAKERS = 10, 256
OVERLAP_SECONDS = 0.05  # a smaller overlap is only the uncertainty of where a clip was found


class SplitHistory(NamedTuple):
    """The audio hashes that the weights have trained on, and those that were held out."""

    trained: frozenset[str] = frozenset()
    held_out: frozenset[str] = frozenset()
    is_final: bool = False  # a resumed run keeps exactly its validation clips


def split_clips(
    train: list[Clip], val: list[Clip], config: Config, history: SplitHistory
) -> tuple[list[Clip], list[Clip]]:
    """`val` has the clips of `data.val`. If none of them is usable, training clips are held out."""
    if val and not _without_audio_of(val, train):
        log.warning("data.val has every training clip, so a few clips are held out instead.")
        val = []
    trained = history.trained - history.held_out if history.is_final else history.trained
    if len(unseen := [clip for clip in val if clip.audio_hash not in trained]) < len(val):
        log.warning(
            "Validation leaves out %s of data.val that the weights have already trained on.",
            counted(len(val) - len(unseen), "clip"),
        )
    if not (val := unseen):
        held_out = _hold_out(train, config.data, history)
        val = [train[index] for index in sorted(held_out)]
        train = [clip for index, clip in enumerate(train) if index not in held_out]
    if 0 < len(rest := _without_audio_of(val, train)) < len(train):
        left_out = counted(len(train) - len(rest), "training row")
        log.info("%s will not be trained on, because validation has the same audio.", left_out)
    return rest or train, val


def drop_conflicts(clips: list[Clip]) -> tuple[list[Clip], list[Skipped]]:
    """Skip recordings that have several transcripts, because at most one of them is right."""
    versions = defaultdict[str, dict[str, Row]](dict)
    for clip in clips:
        versions[clip.audio_hash].setdefault(words_of_clip(clip), clip.row)
    kept, skipped = [], []
    for clip in clips:
        if len(rows := versions[clip.audio_hash]) == 1:
            kept.append(clip)
        else:
            other = next(rows[words] for words in rows if words != words_of_clip(clip))
            skipped.append(Skipped(clip.row, f"has the audio of {other}, with another text"))
    return kept, skipped


def without_overlap(
    pieces: list[Clip], val: list[Clip], config: Config, manifest: Manifest, trained: Set[str]
) -> list[Clip]:
    """Leave out the pieces that share audio with a validation clip, which may be another file."""
    val_key = hash_of([clip.entry.name for clip in val])
    keys = {path: hash_of(val_key, str(path), file_stamp(path)) for path in map(_file_of, pieces)}
    found = {path: manifest.get(key, list[tuple[float, float]]) for path, key in keys.items()}
    if pending := [path for path in keys if found[path] is None]:
        waves = (read_recording(clip.entry).wave for clip in val)
        finder = ClipFinder(waves, config.audio.sample_rate)

        def find(path: Path) -> list[tuple[float, float]]:
            try:
                return finder.find(path)
            except UnusableAudioError as error:
                raise UserError(f"{path} {error}. Fix the file, or remove it.") from error

        results = map_in_threads(find, pending, len(pending), "Finding validation audio")
        for path, spans in zip(pending, results, strict=True):
            found[path] = spans
            manifest.put(keys[path], spans)

    def overlaps(piece: Clip) -> bool:
        start, end = piece.row.span or (0, piece.stats.file_seconds)
        spans = found[_file_of(piece)] or []
        return any(min(end, last) - max(start, first) > OVERLAP_SECONDS for first, last in spans)

    kept = [piece for piece in _without_audio_of(val, pieces) if not overlaps(piece)]
    if count := len(pieces) - len(kept):
        log.info(
            "Validation audio is found in %s, which will not be trained on.",
            counted(count, "piece"),
        )
    if seen := trained & ({piece.audio_hash for piece in pieces} - {x.audio_hash for x in kept}):
        log.warning(
            "The weights have already trained on %s with validation audio, so validation will look "
            "better than it is. Set data.val to clips from other recordings.",
            counted(len(seen), "piece"),
        )
    return kept


def write_split(corpus: Corpus, config: Config, folder: Path) -> None:
    """Write both parts as filelists, which `sifivits eval` and other runs can read.

    A row cannot name a piece of a file, so each validation piece is written as a file of its own.
    """
    columns = ["path", "speaker", "language", *(["style"] if config.model.styles else []), "text"]
    for name, clips in [("train", corpus.train if corpus.text else []), ("val", corpus.val)]:
        table = io.StringIO()
        writer = csv.DictWriter(table, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for clip in clips:
            row, path = clip.row, str(_file_of(clip).absolute())
            if row.span:
                path = f"{name}/{clip.audio_hash}.flac"
                wave = read_recording(clip.entry).wave
                write_recording(folder / path, wave, config.audio.sample_rate)
            cells = {"path": path, "speaker": row.speaker, "language": clip.sentence.language}
            writer.writerow(cells | {"style": row.style, "text": text_to_read(row, config.data)})
        write_text(folder / f"{name}.csv", table.getvalue())


def _file_of(clip: Clip) -> Path:
    return find_audio(clip.row.path, clip.row.filelist) or Path(clip.row.path)


def _without_audio_of(val: list[Clip], clips: list[Clip]) -> list[Clip]:
    hashes = {clip.audio_hash for clip in val}
    return [clip for clip in clips if clip.audio_hash not in hashes]


def _hold_out(clips: list[Clip], data: DataConfig, history: SplitHistory) -> set[int]:
    """Choose validation clips by a hash of their text, so that the list's order is ignored."""
    counts = Counter(key for clip in clips for key in _coverage_keys(clip))
    order = [derive_seed(data.split_seed, clip.row.text or clip.audio_hash) for clip in clips]
    sizes, held_out = Counter(clip.row.speaker for clip in clips), set[int]()

    def can_spare(index: int) -> bool:
        return index not in held_out and all(counts[x] > 1 for x in _coverage_keys(clips[index]))

    def take(index: int) -> None:
        counts.subtract(_coverage_keys(clips[index]))
        held_out.add(index)

    earlier = {index for index, clip in enumerate(clips) if clip.audio_hash in history.held_out}
    if history.is_final and 0 < len(earlier) < len(clips):
        for index in earlier:
            take(index)
    else:
        candidates = _candidates(clips, sizes, history)
        candidates.sort(
            key=lambda index: (index not in earlier, order[index], clips[index].row.path)
        )
        wanted = min(data.val_clips, max(1, len(clips) // 20))
        for index in itertools.islice(filter(can_spare, candidates), wanted):
            take(index)
        if not held_out:
            take(candidates[0])

    # Each speaker with enough clips also gets one. In a stored run, only a new speaker does.
    covered = {clips[index].row.speaker for index in held_out}
    if history.is_final:
        covered |= {clip.row.speaker for clip in clips if clip.audio_hash in history.trained}
    for index in sorted(range(len(clips)), key=order.__getitem__) if data.clean else ():
        speaker, is_seen = clips[index].row.speaker, clips[index].audio_hash in history.trained
        is_wanted = speaker not in covered and sizes[speaker] >= MIN_CLIPS_TO_VALIDATE
        if is_wanted and not is_seen and len(covered) < MAX_VALIDATED_SPEAKERS and can_spare(index):
            take(index)
            covered.add(speaker)
    return held_out


def _candidates(clips: list[Clip], sizes: Counter[str], history: SplitHistory) -> list[int]:
    if not (candidates := [i for i, clip in enumerate(clips) if sizes[clip.row.speaker] > 1]):
        raise UserError(
            "data.train: no speaker has a second clip to hold out for validation. Add clips, or "
            "set data.val. If the second column is not a speaker, set data.format to ljspeech."
            if clips[0].row.text
            else "data.audio_only is too short to hold out a piece for validation. Add recordings."
        )
    if not (unseen := [i for i in candidates if clips[i].audio_hash not in history.trained]):
        log.warning(
            "The weights have already trained on all %s, so validation will look better than it "
            "is. Set data.val to clips that they have not seen.",
            counted(len(candidates), "clip"),
        )
    return unseen or candidates


def _coverage_keys(clip: Clip) -> list[object]:
    """Each symbol, speaker, language and style must keep at least one training clip."""
    return [
        *set(clip.symbols),
        ("speaker", clip.row.speaker),
        ("language", clip.sentence.language),
        ("style", clip.row.style),
    ]
