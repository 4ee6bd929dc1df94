"""Turning rows into clips: G2P, decoding, and F0 tracking within each speaker's limits.

A row with a text gives one clip. A row without a text is a recording of any length, which is cut
into several clips. These are called pieces.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.audio.decoding import UnreadableError, UnusableAudioError
from sifivits.audio.f0 import LOWEST_F0
from sifivits.audio.recording import NO_SPEECH, cut_into_pieces
from sifivits.config.keys import with_values
from sifivits.config.schema import AudioConfig, Config
from sifivits.data_utils.filelists.audio_paths import NOT_FOUND, find_audio
from sifivits.data_utils.filelists.rows import Row, Skipped, language_of_row, text_to_read
from sifivits.data_utils.preprocess.cache import (
    CachedRecording,
    Manifest,
    cached_piece,
    cached_recording,
    file_stamp,
    hash_file,
    hash_of,
)
from sifivits.data_utils.preprocess.checks import check_kana
from sifivits.data_utils.preprocess.corpus import NO_SENTENCE, Clip, F0Limits
from sifivits.text.frontends.base import G2PError, Phoneme, Sentence
from sifivits.text.phonemizer import Phonemizer
from sifivits.text.symbols import encoded_length
from sifivits.utils.concurrency import map_in_threads
from sifivits.utils.seeds import derive_seed

SURVEYED_CLIPS = 20  # of each speaker, to estimate the F0 limits
MIN_PIECE_VOICING = 0.2  # seconds. With less, a piece has only breaths or noises
MIN_VOICED_SECONDS = 3.0  # with less voiced speech, the limits stay wide
# These are wide on purpose. Hirst's 0.75 and 1.5 times the quartiles cut off lively speech.
BELOW_TENTH, ABOVE_NINETIETH = 0.7, 2.0
STEPS_PER_OCTAVE = 4  # coarse, so that adding clips rarely moves a limit and invalidates the cache


class _Task(NamedTuple):
    """The audio work for one clip, which any thread can do."""

    row: Row
    read: Callable[[], CachedRecording]
    sentence: Sentence = NO_SENTENCE
    kana_warning: str = ""


class _Stored(NamedTuple):
    """The result of a row in the manifest."""

    clips: list[Clip]
    entry_stamps: list[str | None]
    fault: str  # why the row is skipped, if it has no clips


def prepare_clips(
    rows: Sequence[Row],
    phonemizer: Phonemizer | None,
    config: Config,
    limits: dict[str, F0Limits],
    manifest: Manifest,
) -> tuple[list[Clip], list[Skipped]]:
    """Prepare the rows that are not in the manifest. Without a phonemizer, cut them into pieces."""
    results: dict[int, list[Clip] | Skipped] = {}
    pending: dict[int, tuple[Path, str]] = {}
    pool: dict[Phoneme, Phoneme] = {}
    for index, row in enumerate(rows):
        if (path := find_audio(row.path, row.filelist)) is None:
            results[index] = Skipped(row, NOT_FOUND)
            continue
        transcript = (row.text, row.phones, row.reading, language_of_row(row, config))
        key = hash_of(str(path), file_stamp(path), transcript, limits[row.speaker])
        stored = manifest.get(key, _Stored)
        if stored and stored.entry_stamps == [file_stamp(clip.entry) for clip in stored.clips]:
            results[index] = _result_of(row, stored, pool)
        else:
            pending[index] = path, key

    configs = {
        (low, high): with_values(config, {"audio.f0_min": low, "audio.f0_max": high})
        for low, high in {limits[rows[index].speaker] for index in pending}
    }
    # G2P stays on this thread, because espeak has global state. The audio work releases the GIL.
    tasks = (
        (index, task)
        for index, (path, _) in pending.items()
        for task in _tasks(rows[index], path, phonemizer, configs[limits[rows[index].speaker]])
    )
    total = len(pending) if phonemizer else None  # the number of pieces is not known yet
    done = map_in_threads(lambda item: (item[0], _make_clip(item[1])), tasks, total, "Preparing")
    for index, items in itertools.groupby(done, key=lambda item: item[0]):
        made = [result for _, result in items]
        clips = [result for result in made if isinstance(result, Clip)]
        fault = "" if clips else str(made[0])
        stored = _Stored(clips, [file_stamp(clip.entry) for clip in clips], fault)
        results[index] = _result_of(rows[index], stored, pool)
        if not isinstance(made[0], UnreadableError):  # which may work the next time
            manifest.put(pending[index][1], stored)
    ordered = [results[index] for index in range(len(rows))]
    return (
        [clip for result in ordered if isinstance(result, list) for clip in result],
        [result for result in ordered if isinstance(result, Skipped)],
    )


def estimate_f0_limits(
    rows: Sequence[Row], config: Config, manifest: Manifest
) -> dict[str, F0Limits]:
    """Estimate each speaker's limits from a few clips, as `data.f0_limits` says."""
    by_speaker = defaultdict(list)
    for row in rows:
        by_speaker[row.speaker].append(row)
    if config.data.f0_limits == "fixed":
        return dict.fromkeys(by_speaker, (config.audio.f0_min, config.audio.f0_max))

    is_adaptive = config.data.f0_limits == "adaptive"
    wide = with_values(config, {"audio.f0_min": LOWEST_F0}) if is_adaptive else config
    limits: dict[str, F0Limits] = {}
    pending: dict[str, tuple[str, list[tuple[Row, Path]]]] = {}
    for speaker, own_rows in by_speaker.items():
        # Choose by a hash of the text, so that the order and the format of the list do not matter.
        chosen = heapq.nsmallest(
            SURVEYED_CLIPS, own_rows, key=lambda row: derive_seed(row.text or Path(row.path).name)
        )
        files = [(row, path) for row in chosen if (path := find_audio(row.path, row.filelist))]
        key = hash_of([(str(path), file_stamp(path)) for _, path in files])
        if stored := manifest.get(key, tuple[float, float]):
            limits[speaker] = stored
        else:
            pending[speaker] = key, files

    tasks = (task for _, files in pending.values() for task in _surveyed(files, wide))
    contours = {speaker: [np.zeros(0, np.float32)] for speaker in pending}
    for speaker, f0 in map_in_threads(_voiced_f0, tasks, None, "Finding pitch ranges"):
        contours[speaker].append(f0)
    for speaker, (key, _) in pending.items():
        low, high = _limits_around(np.concatenate(contours[speaker]), wide.audio)
        # A ceiling from a few calm clips would cut off the speaker's excited ones.
        limits[speaker] = (low, config.audio.f0_max if is_adaptive else high)
        manifest.put(key, limits[speaker])
    return limits


def _tasks(
    row: Row, path: Path, phonemizer: Phonemizer | None, config: Config
) -> Iterator[_Task | Exception]:
    """Yield at least one task, or an error whose message continues the row's path."""
    try:
        if phonemizer is None:
            file_hash = hash_file(path)
            for piece in cut_into_pieces(path, config.audio.sample_rate):
                read = partial(cached_piece, piece, path, file_hash, config)
                yield _Task(replace(row, span=piece.span), read)
            return
        text, language = text_to_read(row, config.data), language_of_row(row, config)
        sentence = phonemizer.phonemize(text, language)
    except UnusableAudioError as error:
        yield error
    except G2PError as error:
        yield G2PError(f"has a text that cannot be read: {error}")
    else:
        read = partial(cached_recording, path, config)
        task = _Task(row, read, sentence, check_kana(row, sentence, phonemizer))
        yield task if sentence.phonemes else G2PError("has a text that gives no symbols")


def _make_clip(task: _Task | Exception) -> Clip | Exception:
    if isinstance(task, Exception):
        return task
    row, read, sentence, kana_warning = task
    try:
        entry, audio_hash, (_, f0, stats) = read()
    except UnusableAudioError as error:
        return error
    frames, tokens = len(f0), encoded_length(sentence.phonemes)
    if not row.text and np.mean(f0 > 0) * stats.seconds < MIN_PIECE_VOICING:
        return UnusableAudioError(NO_SPEECH)
    if tokens > frames:
        return UnusableAudioError(
            f"has {tokens} symbols, with blanks, for {frames} frames; "
            "the text does not fit the audio"
        )
    pitch = np.percentile(f0[f0 > 0], [5, 50, 95]).tolist() if f0.any() else []
    return Clip(row, sentence, entry, audio_hash, frames, stats, tuple(pitch), kana_warning)


def _result_of(row: Row, stored: _Stored, pool: dict[Phoneme, Phoneme]) -> list[Clip] | Skipped:
    """A row may have moved in its list. Equal phonemes share their memory through the `pool`."""
    clips = []
    for clip in stored.clips:
        phonemes = tuple(pool.setdefault(phoneme, phoneme) for phoneme in clip.sentence.phonemes)
        sentence = replace(clip.sentence, phonemes=phonemes)
        own_row = replace(row, span=clip.row.span) if clip.row.span else row
        clips.append(replace(clip, row=own_row, sentence=sentence))
    return clips or Skipped(row, stored.fault)


def _surveyed(files: Sequence[tuple[Row, Path]], config: Config) -> Iterator[_Task]:
    """Of long recordings, only the first pieces are surveyed."""
    for row, path in files:
        if row.text:
            yield _Task(row, partial(cached_recording, path, config))
        else:
            tasks = (task for task in _tasks(row, path, None, config) if isinstance(task, _Task))
            yield from itertools.islice(tasks, math.ceil(SURVEYED_CLIPS / len(files)))


def _voiced_f0(task: _Task) -> tuple[str, NDArray[np.float32]]:
    try:
        f0 = task.read().recording.f0
    except UnusableAudioError:
        f0 = np.zeros(0, np.float32)  # `prepare_clips` reports it
    return task.row.speaker, f0[f0 > 0]


def _limits_around(voiced_f0: NDArray[np.float32], audio: AudioConfig) -> F0Limits:
    if len(voiced_f0) * audio.hop_length < MIN_VOICED_SECONDS * audio.sample_rate:
        return audio.f0_min, audio.f0_max
    speech_range = np.percentile(voiced_f0, [10, 90]) * (BELOW_TENTH, ABOVE_NINETIETH)
    low, high = np.log2(speech_range) * STEPS_PER_OCTAVE
    low, high = (
        round(2 ** (step / STEPS_PER_OCTAVE)) for step in (math.floor(low), math.ceil(high))
    )
    return float(max(low, audio.f0_min)), float(min(high, audio.f0_max))
