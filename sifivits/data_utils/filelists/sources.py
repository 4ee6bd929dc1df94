"""Reading all the corpora that a config names, and assigning their speakers."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sifivits.config.schema import BUILT_IN_CORPUS, CorpusSource, CorpusSources, DataConfig
from sifivits.data_utils import synthetic
from sifivits.data_utils.filelists.audio_paths import FOLDERS
from sifivits.data_utils.filelists.exclusions import exclude
from sifivits.data_utils.filelists.formats import read_filelist, read_recordings
from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER, Filelist, Row, composed
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

NamedFilelists = list[tuple[str, Filelist]]  # each filelist with its path


class Corpora(NamedTuple):
    train: NamedFilelists  # without `data.train`, this is `data.audio_only`
    val: NamedFilelists
    audio_only: NamedFilelists


def check_sources(data: DataConfig) -> None:
    """Check quickly that the paths exist, before anything is written."""
    if data.train is None and data.audio_only is None:
        raise UserError(
            "data.train is not set. Set it to a filelist of `path|text` lines. "
            "To train only a vocoder, set data.audio_only to a folder of recordings."
        )
    for key in ("train", "val", "audio_only"):
        for source in _sources(getattr(data, key)):
            if source.path != BUILT_IN_CORPUS and not os.path.exists(source.path):  # noqa: PTH110
                raise UserError(
                    f"data.{key}: {source.path} is not a file or a folder. Fix the path."
                )
    for key, path in {"data.dictionary": data.dictionary, "data.exclude": data.exclude}.items():
        if path and not os.path.isfile(path):  # noqa: PTH113
            raise UserError(f"{key}: {path} is not a file. Fix the path.")
    if data.audio_dir and not os.path.isdir(data.audio_dir):  # noqa: PTH112
        raise UserError(f"data.audio_dir: {data.audio_dir} is not a folder. Fix the path.")


def read_corpora(data: DataConfig, cache: Path) -> Corpora:
    """Of training corpora in several folders, one without speakers gets its folder's name."""
    main_sources = _sources(data.train or data.audio_only)
    corpus_dirs = {_corpus_dir(source.path) for source in main_sources}
    audio_dir = Path(data.audio_dir) if data.audio_dir else None

    def read(source: CorpusSource, reader: Callable[..., Filelist]) -> tuple[str, Filelist]:
        built_in = source.path == BUILT_IN_CORPUS
        path = synthetic.write_corpus(cache / "syllables") if built_in else Path(source.path)
        filelist = reader(path, source.format or data.format, data.encoding, audio_dir)
        speaker = source.speaker
        if speaker is None and not filelist.has_speakers and len(corpus_dirs) > 1:
            speaker = _unique_name(_corpus_dir(source.path), corpus_dirs)
        speaker_note = f", all by {speaker}" if speaker else ""
        log.info("%s is read as %s%s.", path, filelist.form, speaker_note)
        if data.style_folders and reader is read_filelist:
            filelist.rows = [
                _with_folder_style(row, _corpus_dir(source.path)) for row in filelist.rows
            ]
        if speaker or source.language or source.style:
            filelist.rows = [_with_defaults(row, speaker, source) for row in filelist.rows]
        filelist.has_speakers |= source.speaker is not None
        return source.path, filelist

    read_named = partial(read_recordings, names_speakers=True)
    train = [read(x, read_filelist if data.train else read_recordings) for x in main_sources]
    val = [read(x, read_filelist if data.train else read_named) for x in _sources(data.val)]
    audio_only = [read(x, read_named) for x in _sources(data.train and data.audio_only)]
    corpora = Corpora(train, val, audio_only)
    if data.exclude:
        exclude([filelist for _, filelist in train + val + audio_only], Path(data.exclude))
    if data.clean:
        _separate_numbered_speakers(corpora, corpus_dirs)
    speakers = sorted({row.speaker for _, filelist in train for row in filelist.rows})
    beside, sources = (audio_only, data.audio_only) if data.train else (val, data.val)
    for (_, filelist), source in zip(beside, _sources(sources), strict=True):
        _assign_speakers(source, filelist, speakers)
    _warn_of_joined_lists(train)
    _warn_of_similar_names(speakers)
    return corpora


def _assign_speakers(source: CorpusSource, recordings: Filelist, speakers: list[str]) -> None:
    """Recordings beside the training corpus cannot add a speaker to the voice."""
    place, names = source.path, sorted({row.speaker for row in recordings.rows})
    if len(speakers) == 1 and source.speaker is None:
        if len(names) > 1:
            log.warning(
                "%s has recordings under %s, which are all taken as the voice's one speaker. "
                "If some are by another person, move them out.",
                *(place, some_of(map(repr, names))),
            )
        recordings.rows = [replace(row, speaker=speakers[0]) for row in recordings.rows]
    elif unknown := [name for name in names if name not in speakers]:
        raise UserError(
            f"{place}: the recordings of {some_of(map(repr, unknown))} are by no speaker of the "
            f"voice ({some_of(speakers)}). Put them in a subfolder with their speaker's name, or "
            "write the folder as {path: FOLDER, speaker: NAME}."
        )


def _sources(sources: CorpusSources | None) -> list[CorpusSource]:
    entries = (sources,) if isinstance(sources, str) else sources or ()
    return [CorpusSource(path=entry) if isinstance(entry, str) else entry for entry in entries]


def _corpus_dir(location: str) -> Path:
    path = Path(os.path.abspath(location))  # noqa: PTH100, as a link keeps the name it was given
    return path if path.is_dir() else path.parent


def _unique_name(folder: Path, folders: set[Path]) -> str:
    """Return the shortest end of the folder's path that differs from the other folders."""
    others, length = folders - {folder}, 1
    while any(other.parts[-length:] == folder.parts[-length:] for other in others):
        length += 1
    return "/".join(folder.parts[-length:])


def _with_defaults(row: Row, speaker: str | None, source: CorpusSource) -> Row:
    name = composed(speaker or row.speaker)
    return replace(
        row, speaker=name, language=row.language or source.language, style=row.style or source.style
    )


def _with_folder_style(row: Row, root: Path) -> Row:
    """If the same folder also gave the speaker's name, the corpus has only one speaker."""
    folder = Path(os.path.abspath(row.filelist.parent / row.path.replace("\\", "/"))).parent  # noqa: PTH100
    folder = folder.parent if folder.name in FOLDERS else folder
    if row.style or folder == root:
        return row
    name = composed(folder.name)
    return replace(row, style=name, speaker=DEFAULT_SPEAKER if row.speaker == name else row.speaker)


def _separate_numbered_speakers(corpora: Corpora, corpus_dirs: set[Path]) -> None:
    """Speaker 0 of one corpus is not speaker 0 of another, so each gets its folder's name."""
    folders = defaultdict(set)
    for path, filelist in corpora.train:
        for name in {row.speaker for row in filelist.rows if row.speaker.isdecimal()}:
            folders[name].add(_corpus_dir(path))
    if not (shared := {name for name in folders if len(folders[name]) > 1}):
        return
    log.info(
        "Speaker %s is in several corpora, so each gets its folder's name.", some_of(sorted(shared))
    )
    for path, filelist in corpora.train + corpora.val + corpora.audio_only:
        if (folder := _corpus_dir(path)) in corpus_dirs:
            prefix = _unique_name(folder, corpus_dirs)
            filelist.rows = [
                replace(row, speaker=f"{prefix}/{row.speaker}") if row.speaker in shared else row
                for row in filelist.rows
            ]


def _warn_of_joined_lists(filelists: NamedFilelists) -> None:
    by_folder = defaultdict(list)
    for path, filelist in filelists:
        if not filelist.has_speakers:
            by_folder[_corpus_dir(path)].append(path)
    for paths in by_folder.values():
        if len(paths) > 1:
            log.warning(
                "%s name no speaker and share a folder, so they are taken as one person. "
                "If that is wrong, write each filelist as {path: ..., speaker: ...}.",
                some_of(paths),
            )


def _warn_of_similar_names(speakers: list[str]) -> None:
    spellings = defaultdict(list)
    for name in speakers:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(".,; ")].append(repr(name))
    for names in spellings.values():
        if len(names) > 1:
            log.warning(
                "%s are different speakers. If they are one person, use one spelling.",
                " and ".join(names),
            )
