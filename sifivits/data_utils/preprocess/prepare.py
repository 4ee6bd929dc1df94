"""Preparing a corpus: every row is read, converted and checked before training starts."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sifivits.audio.f0 import check_tracker
from sifivits.config.schema import BUILT_IN_CORPUS, Config, DataConfig
from sifivits.data_utils.filelists.rows import Row, Skipped, language_of_row
from sifivits.data_utils.filelists.sources import NamedFilelists, check_sources, read_corpora
from sifivits.data_utils.preprocess.cache import Manifest, cache_bert_features, cache_folder
from sifivits.data_utils.preprocess.checks import check_corpus
from sifivits.data_utils.preprocess.clips import estimate_f0_limits, prepare_clips
from sifivits.data_utils.preprocess.corpus import Clip, Corpus, TextFacts
from sifivits.data_utils.preprocess.report import log_findings, log_skipped
from sifivits.data_utils.preprocess.resolve_config import detect_frontend, warn_of_scripts
from sifivits.data_utils.preprocess.split import (
    SplitHistory,
    drop_conflicts,
    split_clips,
    without_overlap,
)
from sifivits.text.bert import BertEncoder
from sifivits.text.dictionary import read_dictionary
from sifivits.text.lexicon import DictionaryEntry
from sifivits.text.phonemizer import Phonemizer
from sifivits.utils.errors import UserError
from sifivits.utils.hub import best_device

log = logging.getLogger(__name__)


class NoClipsError(UserError):
    def __init__(self, place: str, skipped: list[Skipped]) -> None:
        super().__init__(f"{place}: no clip can be used. Fix the rows that are named above.")
        self.skipped = skipped


class Inherited(NamedTuple):
    """What a launch takes from its run or from its base."""

    dictionary: Sequence[DictionaryEntry] = ()  # `data.dictionary` replaces it
    history: SplitHistory = SplitHistory()
    language: str | None = None  # a base's, which applies unless the transcripts show another


def prepare(
    config: Config, inherited: Inherited | None = None, manifest: Manifest | None = None
) -> Corpus:
    """Prepare `data.train`, `data.val` and `data.audio_only`. Then call `apply_corpus`.

    Args:
        manifest: The results of an earlier launch. It is updated, and the caller saves it.
    """
    dictionary, history, base_language = inherited or Inherited()
    check_sources(config.data)
    check_tracker(config.data.f0_tracker, config.audio)
    corpora = read_corpora(config.data, cache_folder(config.data))
    train_rows, val_rows, audio_rows = map(_rows_of, corpora)
    skipped = [skip for part in corpora for _, filelist in part for skip in filelist.skipped]

    data, phonemizer, bert = config.data, None, None
    if data.train:
        bert = BertEncoder(data, best_device()) if data.context_model else None
        data = detect_frontend(config, train_rows, base_language)
        data = data.model_copy(update={"context_revision": bert.revision if bert else None})
        config = config.model_copy(update={"data": data})  # for reading, and not returned
        for place, filelist in corpora.train:
            warn_of_scripts(place, filelist.rows, config)
        if data.dictionary:
            dictionary = read_dictionary(Path(data.dictionary), data)
        phonemizer = Phonemizer(data, dictionary)
    manifest = manifest or Manifest()
    manifest.load(config, dictionary)

    log.info("Audio and F0 are cached in %s.", cache_folder(config.data))
    limits = estimate_f0_limits(train_rows, config, manifest)
    train, skipped_train = prepare_clips(train_rows, phonemizer, config, limits, manifest)
    if data.clean and data.train:
        train, conflicting = drop_conflicts(train)
        skipped_train += conflicting
    val_rows, unseen_val = _filter_unseen(val_rows, train, config)
    val, skipped_val = prepare_clips(val_rows, phonemizer, config, limits, manifest)
    audio_rows, unseen_audio = _filter_unseen(audio_rows, train, config)
    pieces, skipped_audio = prepare_clips(audio_rows, None, config, limits, manifest)
    skipped += skipped_train + unseen_val + skipped_val + unseen_audio + skipped_audio
    skipped.sort(key=lambda skip: (skip.row.filelist, skip.row.line))
    log_skipped(skipped)
    for filelists, clips in zip(corpora, (train, val, pieces), strict=True):
        if filelists and not clips:
            raise NoClipsError(", ".join(place for place, _ in filelists), skipped)

    text = TextFacts.of(train, bert.channels if bert else 0) if data.train else None
    if bert:
        cache_bert_features((clip.sentence.text for clip in train + val), bert, data)
    train, val = split_clips(train, val, config, history)
    pieces = without_overlap(pieces, val, config, manifest, history.trained)
    if not text and not (train := without_overlap(train, val, config, manifest, history.trained)):
        raise UserError("data.audio_only has only validation audio. Add other recordings.")
    built_in = data.train == BUILT_IN_CORPUS  # no user can fix its oddities
    errors = list(_excess_skip_errors(corpora.train, skipped_train, data)) if text else []
    corpus = Corpus(
        data=data,
        audio=config.audio,
        text=text,
        train=train,
        val=val,
        audio_only=pieces,
        skipped=skipped,
        warnings=[] if built_in else check_corpus(train, val, pieces, config),
        dictionary=list(dictionary) if text else [],
        f0_limits=limits,
        excess_skip_errors=errors,
    )
    log_findings(corpus)
    return corpus


def _rows_of(filelists: NamedFilelists) -> list[Row]:
    return [row for _, filelist in filelists for row in filelist.rows]


def _filter_unseen(
    rows: list[Row], train: list[Clip], config: Config
) -> tuple[list[Row], list[Skipped]]:
    """Skip the rows whose speaker or language has no training clip."""
    speakers = {clip.row.speaker for clip in train}
    languages = {clip.sentence.language for clip in train}
    kept, skipped = [], []
    for row in rows:
        if row.speaker not in speakers:
            skipped.append(Skipped(row, f"is by {row.speaker}, who has no training clip"))
        elif row.text and (language := language_of_row(row, config)) not in languages:
            skipped.append(Skipped(row, f"is in {language}, which no training clip has"))
        else:
            kept.append(row)
    return kept, skipped


def _excess_skip_errors(
    filelists: NamedFilelists, skipped: list[Skipped], data: DataConfig
) -> Iterator[str]:
    skipped_rows = {skip.row for skip in skipped}
    for place, filelist in filelists:
        total = len(filelist.rows) + len(filelist.skipped)
        lost = len(filelist.skipped) + sum(row in skipped_rows for row in filelist.rows)
        if lost > data.max_skipped * total:
            yield (
                f"{place}: {lost:,} of {total:,} rows are skipped, which is more than "
                f"data.max_skipped ({data.max_skipped:g}). Fix those rows, or raise the limit to "
                "train without them."
            )
