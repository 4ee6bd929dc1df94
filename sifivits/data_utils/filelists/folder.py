"""A folder of audio, with each transcript in a `.txt` or `.lab` beside its file."""

import os
import re
from collections import defaultdict
from pathlib import Path

from sifivits.data_utils.filelists.audio_paths import (
    EXTENSIONS,
    FOLDERS,
    files_in,
    is_audio,
    shared_length,
)
from sifivits.data_utils.filelists.rows import (
    DEFAULT_SPEAKER,
    MAX_LINE_LENGTH,
    Filelist,
    Row,
    composed,
)
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_text

TRANSCRIPTS = (".txt", ".lab")  # in order of preference
_NOT_A_TRANSCRIPT = re.compile("readme|licen[cs]e|copying|changelog", re.IGNORECASE)
# In sorted order, the better variant comes first.
_VARIANT = re.compile(r"(_mic[12]|\.normalized|\.original)$")
_TIMED_LABEL = re.compile(r"\s*[0-9.]+[ \t]+[0-9.]+[ \t]+\S.*\n\s*[0-9.]+[ \t]+[0-9.]+[ \t]")


def read_folder(folder: Path, encoding: str | None) -> Filelist:
    """If the audio is in several subfolders, the subfolder names become the speaker names."""
    files = files_in(folder)
    recordings, transcripts = (_by_stem(files, suffixes) for suffixes in (EXTENSIONS, TRANSCRIPTS))
    pairs = len(recordings.keys() & transcripts.keys())
    if 2 * pairs < len(recordings):
        by_name = _pair_by_name(recordings, transcripts, encoding)
        if len(by_name.rows) > pairs:
            return by_name
    if not pairs:
        raise UserError(
            f"{folder} has no audio with a .txt or .lab of the same name, and no metadata.csv. "
            "Give the path of the corpus's filelist instead."
        )
    top = Path(os.path.commonpath([path.parent for path in recordings.values()]))
    speakers = {
        stem: _subfolder(path, top) or folder.absolute().name
        for stem, path in (transcripts | recordings).items()
    }
    several = len({speakers[stem] for stem in recordings}) > 1
    layout = ", in a subfolder for each speaker" if several else ""
    filelist = Filelist(f"audio with transcripts beside it{layout}", has_speakers=several)
    for stem, speaker in sorted(speakers.items()):
        audio, transcript = recordings.get(stem), transcripts.get(stem)
        cells = {"speaker": speaker} if several else {}
        if audio is None:
            if transcript and not _NOT_A_TRANSCRIPT.match(transcript.name):
                fault = "has no audio beside it that can be read; save the audio as WAV or FLAC"
                filelist.add(transcript, 1, cells | {"path": transcript.stem}, fault)
        elif transcript is None:
            fault = "has no .txt or .lab beside it"
            filelist.add(audio.with_suffix(".txt"), 1, cells | {"path": audio.name}, fault)
        else:
            text, fault = _read_transcript(transcript, encoding)
            filelist.add(transcript, 1, cells | {"path": audio.name, "text": text}, fault)
    return filelist


def recordings_in(folder: Path, *, names_speakers: bool) -> Filelist:
    """Every recording, without a text. With `names_speakers`, even one subfolder is a speaker."""
    if not (paths := sorted(filter(is_audio, files_in(folder.absolute())))):
        raise UserError(f"{folder} has no audio or video file. Check the path.")
    top = Path(
        os.path.commonpath([folder.absolute()] if names_speakers else [x.parent for x in paths])
    )
    names = [composed(_subfolder(path, top) or folder.absolute().name) for path in paths]
    is_named = names_speakers or len(set(names)) > 1
    rows = [
        Row(folder, 0, str(path), name if is_named else DEFAULT_SPEAKER, "")
        for path, name in zip(paths, names, strict=True)
    ]
    return Filelist("audio without transcripts", is_named, rows)


def _pair_by_name(
    recordings: dict[str, Path], transcripts: dict[str, Path], encoding: str | None
) -> Filelist:
    """For transcripts in other folders or with a variant's name, as in VCTK and LibriTTS."""
    texts, audio = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
    for groups, paths in ((texts, transcripts), (audio, recordings)):
        for stem, path in sorted(paths.items()):
            groups[_VARIANT.sub("", Path(stem).name)].append(path)
    speakers = _speaker_folders({name: paths[0] for name, paths in audio.items()})
    several = len(names := set(speakers.values())) > 1
    filelist = Filelist("audio with transcripts of the same name", several)
    for name, (path, *_) in audio.items():
        cells = {"path": str(path.absolute())} | ({"speaker": speakers[name]} if several else {})
        if not texts[name]:
            filelist.add(path.with_suffix(".txt"), 1, cells, "has no .txt or .lab of its name")
        elif any(len({x.parent for x in paths}) > 1 for paths in (texts[name], audio[name])):
            fault = "shares its name with a file in another folder; put each text beside its audio"
            filelist.add(texts[name][0], 1, cells, fault)
        elif others := names & {*texts[name][0].parent.parts} - {*path.parent.parts}:
            fault = f"has its transcript in the folder of {min(others)}; move it"
            filelist.add(texts[name][0], 1, cells, fault)
        else:
            text, fault = _read_transcript(texts[name][0], encoding)
            filelist.add(texts[name][0], 1, cells | {"text": text}, fault)
    return filelist


def has_transcripts(folder: Path) -> bool:
    """Whether a recording in the folder has a transcript file of its own."""
    files = files_in(folder)
    recordings, transcripts = (
        {_VARIANT.sub("", path.stem) for path in files if path.suffix.lower() in suffixes}
        for suffixes in (EXTENSIONS, TRANSCRIPTS)
    )
    return bool(recordings & transcripts)


def _speaker_folders(paths: dict[str, Path]) -> dict[str, str]:
    """The folder whose name starts a file's name, as in `p225/p225_001.flac`.

    Without one, it is the nearest folder in which the paths differ, as `ann` in `ann/wav/1.flac`.
    """
    upwards = {name: path.absolute().parent.parts[::-1] for name, path in paths.items()}
    shared = shared_length(*upwards.values())
    prefixes = {name: re.split("[_-]", path.stem)[0] for name, path in paths.items()}
    return {
        name: prefixes[name]
        if prefixes[name] in folders
        else folders[min(shared, len(folders) - 1)]
        for name, folders in upwards.items()
    }


def _by_stem(files: list[Path], suffixes: tuple[str, ...]) -> dict[str, Path]:
    """If two files have the same stem, keep the one whose suffix comes first in `suffixes`."""
    matching = [path for path in files if path.suffix.lower() in suffixes]
    matching.sort(key=lambda path: -suffixes.index(path.suffix.lower()))
    return {composed(str(path.with_suffix(""))): path for path in matching}


def _subfolder(path: Path, top: Path) -> str | None:
    return next((name for name in path.parent.parts[len(top.parts) :] if name not in FOLDERS), None)


def _read_transcript(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return the text and a fault. The fault is empty if the text is usable."""
    try:
        if path.is_file() and path.stat().st_size > MAX_LINE_LENGTH:
            return "", f"has a transcript of over {MAX_LINE_LENGTH:,} bytes"
        text = read_text(path, encoding)
    except UserError as error:
        return "", f"has a transcript that cannot be read ({str(error).rstrip('.')})"
    if _TIMED_LABEL.match(text):
        return "", "has labels with times, but no transcript; write the transcript in a .txt"
    return " ".join(text.split()), "" if text.strip() else "has an empty transcript"
