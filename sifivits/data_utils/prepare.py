"""Preparation: every row is read, converted and checked once, before any training."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import platformdirs

from sifivits.config.schema import BUILT_IN_CORPUS, Config
from sifivits.data_utils import synthetic
from sifivits.data_utils.corpus import Clip, Corpus
from sifivits.data_utils.filelist import NOT_FOUND, Row, Skipped, find_audio, read_filelist
from sifivits.data_utils.recording import UnusableAudioError, cached_recording
from sifivits.text.frontends import guess_phoneme_style, make_frontend
from sifivits.text.symbols import encoded_length
from sifivits.utils.errors import UserError
from sifivits.utils.files import available_cores
from sifivits.utils.seeds import derive_seed
from sifivits.utils.terminal import progress_bar

log = logging.getLogger(__name__)

CLIPPED_SHARE = 1e-3


def check_lists(config: Config) -> None:
    """The quick check that comes before anything is written."""
    if config.data.train is None:
        raise UserError("data.train is not set. Point it at a list of `path|text` lines.")
    for key, location in {"data.train": config.data.train, "data.val": config.data.val}.items():
        if location not in (None, BUILT_IN_CORPUS) and not Path(location).is_file():
            raise UserError(f"{key}: {location} is not a file. Point it at a list of clips.")


def prepare(config: Config) -> Corpus:
    check_lists(config)
    cache = Path(config.data.cache_dir or platformdirs.user_cache_dir("sifivits"))
    skipped: list[Skipped] = []
    train_rows = _read_rows(config.data.train, config, cache, skipped)
    val_rows = _read_rows(config.data.val, config, cache, skipped)
    config = _with_phoneme_style(config, train_rows)

    log.info("Audio and F0 are cached in %s.", cache)
    train = _prepare_rows(train_rows, config, cache, skipped)
    speakers = {clip.row.speaker for clip in train}
    strangers = [row for row in val_rows if row.speaker not in speakers]
    skipped += [Skipped(row, f"is by {row.speaker}, who has no training clip") for row in strangers]
    val_rows = [row for row in val_rows if row.speaker in speakers]
    val = _prepare_rows(val_rows, config, cache, skipped)
    skipped.sort(key=lambda skip: (skip.row.filelist, skip.row.line))
    for row, reason in skipped:
        log.warning("%s %s. Skipped.", row, reason)

    for location, clips in [(config.data.train, train), (config.data.val, val)]:
        if location is not None and not clips:
            raise UserError(f"{location}: no clip can be used. Mend the rows that are named above.")
    if config.data.val is None:
        train, val = _hold_out(train, config)
    corpus = Corpus(config, train, val, skipped)
    log.info("%s", corpus.summary())
    return corpus


def _read_rows(
    location: str | None, config: Config, cache: Path, skipped: list[Skipped]
) -> list[Row]:
    if location is None:
        return []
    built_in = location == BUILT_IN_CORPUS
    path = synthetic.write_corpus(cache / "syllables") if built_in else Path(location)
    listing = read_filelist(path, config.data.format)
    log.info("%s is read as %s.", path, "|".join(listing.columns))
    skipped += listing.skipped
    return listing.rows


def _with_phoneme_style(config: Config, rows: list[Row]) -> Config:
    if config.data.frontend != "phonemes" or config.data.phoneme_style != "auto":
        return config
    style = guess_phoneme_style(row.text for row in rows)
    log.info("The phonemes are read as `%s`. If that is wrong, set data.phoneme_style.", style)
    data = config.data.model_copy(update={"phoneme_style": style})
    return config.model_copy(update={"data": data})


def _prepare_rows(
    rows: list[Row], config: Config, cache: Path, skipped: list[Skipped]
) -> list[Clip]:
    frontend = make_frontend(config.data)
    # Text stays on this thread, as espeak has global state. Decoding and WORLD release the GIL.
    sentences = (tuple(frontend(row.text)) for row in rows)
    clips = []
    pool = ThreadPoolExecutor(available_cores())
    try:
        with progress_bar() as bar:
            task = bar.add_task("Preparing", total=len(rows), note="")
            for result in pool.map(partial(_prepare_row, config, cache), rows, sentences):
                if isinstance(result, Clip):
                    clips.append(result)
                else:
                    skipped.append(result)
                bar.advance(task)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the whole corpus
    return clips


def _prepare_row(config: Config, cache: Path, row: Row, symbols: tuple[str, ...]) -> Clip | Skipped:
    if not symbols:
        return Skipped(row, "has a text that gives no symbols")
    if (path := find_audio(row)) is None:
        return Skipped(row, NOT_FOUND)
    try:
        entry, recording = cached_recording(path, config, cache)
    except UnusableAudioError as error:
        return Skipped(row, str(error))

    frames, needed = len(recording.f0), encoded_length(symbols)
    if needed > frames:
        return Skipped(
            row,
            f"has {needed} symbols, with blanks, for {frames} frames; "
            "the text does not fit the audio",
        )
    if recording.peak > 1:
        log.warning("%s peaks at %.3g, and is scaled down to full scale.", row, recording.peak)
    if recording.clipped > CLIPPED_SHARE:
        log.warning("%s is clipped in %.1f%% of its samples.", row, 100 * recording.clipped)
    if not recording.f0.any():
        log.warning("%s has no voiced frame. Check audio.f0_min and audio.f0_max.", row)
    return Clip(row, entry, symbols, frames, recording.seconds)


def _hold_out(clips: list[Clip], config: Config) -> tuple[list[Clip], list[Clip]]:
    """Split by a hash of each clip's text, so that reordering the list changes nothing."""
    speakers = Counter(clip.row.speaker for clip in clips)
    symbols = Counter(symbol for clip in clips for symbol in set(clip.symbols))
    candidates = sorted(
        (clip for clip in clips if speakers[clip.row.speaker] > 1),
        key=lambda clip: (derive_seed(config.train.seed, clip.row.text), clip.row.path),
    )
    if not candidates:
        raise UserError(
            f"{config.data.train}: no speaker has a second clip to hold out for validation. "
            "Add clips, or set data.val."
        )
    held: set[Clip] = set()
    for clip in candidates:
        if len(held) == min(config.data.val_clips, max(1, len(clips) // 20)):
            break
        # No speaker or symbol loses its last clip.
        if speakers[clip.row.speaker] > 1 and all(symbols[each] > 1 for each in clip.symbols):
            speakers[clip.row.speaker] -= 1
            symbols.subtract(set(clip.symbols))
            held.add(clip)
    held = held or {candidates[0]}
    return [clip for clip in clips if clip not in held], [clip for clip in clips if clip in held]
