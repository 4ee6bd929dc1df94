"""Detecting the format of a filelist or a corpus folder, and reading it."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from sifivits.config.schema import ListFormat
from sifivits.data_utils.filelists import toolkits
from sifivits.data_utils.filelists.audio_paths import (
    find_audio,
    is_audio,
    locate_audio,
    names_audio,
)
from sifivits.data_utils.filelists.delimited import mostly, read_table
from sifivits.data_utils.filelists.folder import has_transcripts, read_folder, recordings_in
from sifivits.data_utils.filelists.rows import (
    DEFAULT_SPEAKER,
    MAX_LINE_LENGTH,
    Filelist,
    Row,
    take_language_tags,
)
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_text
from sifivits.utils.system import shell_command

log = logging.getLogger(__name__)

ONLY_TEXTS = "text"  # the form of a list without paths
# The filelists to look for in a corpus folder. The first pattern that matches is used.
USUAL_LISTS = (
    "metadata.csv",
    "metadata.jsonl",
    "*transcript_utf8.txt",
    "*/transcript_utf8.txt",
    "esd.list",
    "validated.tsv",  # Common Voice
    "etc/txt.done.data",  # Festvox
    "text",  # Kaldi
    "data/train/text",
    *("manifest.json", "manifest.jsonl", "train_manifest.json", "train_manifest.jsonl"),  # NeMo
    "train_list.txt",  # StyleTTS2
)
# Lists that lie in a folder for each speaker, and then one for each book or subset.
LISTS_BY_SPEAKER = (
    "*/*/transcripts_utf8.txt",
    "*/etc/txt.done.data",
    "by_book/*/*/*/metadata.csv",
    "*/by_book/*/*/*/metadata.csv",
)


def read_filelist(
    path: Path,
    list_format: ListFormat = "auto",
    encoding: str | None = None,
    audio_dir: Path | None = None,
) -> Filelist:
    """Read a filelist or a corpus folder, and search for the clips if they lie elsewhere."""
    filelist = read_rows(path, list_format, encoding)
    # The lists of Festvox and Kaldi lie in a folder beside the audio's.
    depth = 1 if path.name == "txt.done.data" or toolkits.is_kaldi(path) else 0
    root = path if path.is_dir() else path.absolute().parents[depth]
    locate_audio(filelist, audio_dir or root, always=audio_dir is not None)
    return filelist


def read_recordings(
    path: Path,
    list_format: ListFormat = "auto",
    encoding: str | None = None,
    audio_dir: Path | None = None,
    *,
    names_speakers: bool = False,
) -> Filelist:
    """Read a folder of recordings, one recording, or a filelist whose transcripts are ignored."""
    if path.is_dir():
        return recordings_in(path, names_speakers=names_speakers)
    if is_audio(path):
        return Filelist("a recording", False, [Row(path, 0, str(path), DEFAULT_SPEAKER, "")])
    if not (filelist := _read_single_column(path, list_format, encoding, audio_dir)):
        filelist = read_filelist(path, list_format, encoding, audio_dir)
    if filelist.form == ONLY_TEXTS:
        raise UserError(f"{path} has only texts, but recordings are needed. List their paths.")
    # A row that lacks only its text is whole here.
    listed = filelist.rows + [row for row, _ in filelist.skipped if _lacks_only_text(row)]
    rows = [Row(row.filelist, row.line, row.path, row.speaker, "") for row in listed]
    skipped = [skip for skip in filelist.skipped if not _lacks_only_text(skip.row)]
    return Filelist(f"the audio of {filelist.form}", filelist.has_speakers, rows, skipped)


def read_texts_or_recordings(
    path: Path, list_format: ListFormat, encoding: str | None, *, ignore_texts: bool
) -> Filelist:
    """Like `read_filelist`, but all rows may lack their texts, or else their paths."""
    is_bare_folder = path.is_dir() and not (_lists_in(path)[0] or has_transcripts(path))
    if not (ignore_texts or is_bare_folder or is_audio(path)):
        filelist = _read_single_column(path, list_format, encoding)
        filelist = filelist or read_filelist(path, list_format, encoding)
        if filelist.rows or any(row.text for row, _ in filelist.skipped):
            return filelist
    return read_recordings(path, list_format, encoding)


def read_rows(
    path: Path, list_format: ListFormat = "auto", encoding: str | None = None
) -> Filelist:
    if not path.is_dir():
        if list_format == "folder":
            raise UserError(
                f"data.format is folder, but {path} is not a folder. Fix the format or the path."
            )
        if is_audio(path):
            raise UserError(
                f"{path} is a recording, but a filelist or a corpus folder is needed. To make one, "
                f"run `{shell_command('sifivits', 'slice', path, '-o', 'corpus')}`."
            )
        return _read_file(path, list_format, encoding)
    paths, is_by_speaker = _lists_in(path)
    if list_format == "folder" or (list_format == "auto" and not paths):
        return read_folder(path, encoding)
    if not paths:
        raise UserError(
            f"{path} is a folder with no metadata.csv. Give the path of its {list_format} filelist."
        )
    if is_by_speaker and (others := sorted(set(path.rglob(paths[0].name)) - set(paths))):
        log.warning(
            "%s is left out, because no folder names its speaker.", some_of(map(str, others))
        )
    filelists = [_read_file(list_path, list_format, encoding) for list_path in paths]
    for list_path, filelist in zip(paths, filelists, strict=True):
        if is_by_speaker and not filelist.has_speakers:
            speaker, filelist.has_speakers = list_path.parents[1].name, True
            filelist.rows = [replace(row, speaker=speaker) for row in filelist.rows]
    names = some_of(str(list_path.relative_to(path)) for list_path in paths)
    return Filelist(
        f"{filelists[0].form}, from {names}",
        filelists[0].has_speakers,
        [row for filelist in filelists for row in filelist.rows],
        [skip for filelist in filelists for skip in filelist.skipped],
    )


def _lists_in(folder: Path) -> tuple[list[Path], bool]:
    """Also return whether the lists' folders name the speakers."""

    def matching(pattern: str) -> list[Path]:
        """macOS leaves a hidden `._NAME` beside each file that it copies."""
        return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))

    for pattern in (*USUAL_LISTS, *LISTS_BY_SPEAKER):
        if found := [x for x in matching(pattern) if x.name != "text" or toolkits.is_kaldi(x)]:
            return found, pattern in LISTS_BY_SPEAKER
    # A folder's only list may have any name, unless each clip has its own transcript.
    lists = [path for path in matching("*") if path.suffix.lower() in (".list", ".tsv", ".csv")]
    lists += [path for path in matching("*list*.txt") if not find_audio(path.stem, path)]
    return lists if len(lists) == 1 and not has_transcripts(folder) else [], False


def _read_file(path: Path, list_format: ListFormat, encoding: str | None) -> Filelist:
    # splitlines() would also split at characters that a transcript may contain.
    numbered = enumerate(read_text(path, encoding).split("\n"), start=1)
    lines = {n: line for n, line in numbered if line.strip().strip('|,; \t"')}
    if comments := [n for n, line in lines.items() if _is_comment(line, path)]:
        log.info("%s: line %s is read as a comment.", path, some_of(map(str, comments)))
    overlong = {n: line for n, line in lines.items() if len(line) > MAX_LINE_LENGTH}
    for number in {*comments, *overlong}:
        del lines[number]
    too_long = f"is a line of over {MAX_LINE_LENGTH:,} characters"
    if overlong and not lines:
        raise UserError(f"{path}:{min(overlong)} {too_long}. Write one line for each clip.")
    if not lines:
        raise UserError(f"{path}: the filelist is empty. Write one `path|text` line for each clip.")

    if list_format == "auto":
        list_format = "kaldi" if toolkits.is_kaldi(path) else _detect_format(list(lines.values()))
    if list_format == "kaldi":
        filelist = toolkits.read_kaldi(lines, path, encoding)
    elif list_format == "festvox":
        filelist = toolkits.read_festvox(lines, path)
    elif list_format == "jsonl":
        filelist = toolkits.read_json_lines(lines, path)
    elif list_format in ("jsut", "ita"):
        filelist = toolkits.read_named_texts(lines, path, with_readings=list_format == "ita")
    else:
        filelist = read_table(lines, path, list_format)
    for number, line in overlong.items():
        filelist.add(path, number, {"path": line[:40]}, too_long)
    take_language_tags(filelist)
    return filelist


def _read_single_column(
    path: Path, list_format: ListFormat, encoding: str | None, audio_dir: Path | None = None
) -> Filelist | None:
    """Read a `.txt` that has only paths or only texts. Return None for any other list."""
    if path.suffix.lower() != ".txt" or list_format != "auto" or path.is_dir():
        return None
    numbered = enumerate(read_text(path, encoding).split("\n"), start=1)
    lines = {number: line.strip() for number, line in numbered if line.strip()}
    if not mostly(not _has_columns(line, path) for line in lines.values()):
        return None
    # Windows puts quotes around a path that is copied.
    paths = {n: line.strip('"') for n, line in lines.items() if not _is_comment(line, path)}
    beside = audio_dir / path.name if audio_dir else path
    if not mostly(names_audio(line, beside) for line in paths.values()):
        log.info("%s is read as one text on each line.", path)
        texts = [Row(path, number, "", DEFAULT_SPEAKER, line) for number, line in lines.items()]
        return Filelist(ONLY_TEXTS, False, texts)
    rows = [Row(path, number, line, DEFAULT_SPEAKER, "") for number, line in paths.items()]
    filelist = Filelist("path", False, rows)
    locate_audio(filelist, audio_dir or path.absolute().parent, always=audio_dir is not None)
    return filelist


def _lacks_only_text(row: Row) -> bool:
    return bool(row.path and row.speaker and not row.text)


def _has_columns(line: str, path: Path) -> bool:
    """A sentence may have a comma or a colon too, but not after the name of a recording."""
    first, *rest = re.split("[,;:]", line)
    return bool(re.search(r"[|\t]", line) or (rest and names_audio(first, path)))


def _is_comment(line: str, path: Path) -> bool:
    """Detect a comment or a Markdown code fence. An audio file's name may also start with `#`."""
    name = re.split(r"[|\t,;:]", line)[0].strip()
    return line.startswith(("#", "// ", "```")) and not find_audio(name, path)


def _detect_format(lines: list[str]) -> ListFormat:
    """Return `auto` for delimited columns, whose layout is detected later."""
    if mostly(line.lstrip().startswith(('{"', "{ ")) for line in lines):
        return "jsonl"
    if re.fullmatch(r"\[?\{?", lines[0].strip()) or lines[0].startswith(("[{", "[ {")):
        return "jsonl"  # a single JSON value, for which the JSON Lines reader has an error message
    if mostly(map(toolkits.FESTVOX_LINE.fullmatch, lines)):
        return "festvox"
    return "jsut" if mostly(map(toolkits.is_named_text, lines)) else "auto"
