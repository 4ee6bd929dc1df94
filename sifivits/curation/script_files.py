"""Reading a script's file, without what is never spoken, such as cue times and footnote marks."""

import html
import itertools
import re
from pathlib import Path

from sifivits.data_utils.filelists.delimited import mostly, read_table
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_text

SENTENCE_ENDS = ".!?。！？।؟"

_NAME = r"[^\W\d_][\w.'’-]{0,20}(?: [\w.'’-]{1,20}){0,2}"
_ASIDE, _AFTER_NAME = r"[(\[⟦][^()\[\]⟦⟧\n]{0,40}[)\]⟧]", r"\s?[:：](?![0-9/])\s*| [-–—] "
SPEAKER_LABEL = re.compile(rf"(?:{_ASIDE} *)?\[?({_NAME})\]?(?: ?{_ASIDE})?(?:{_AFTER_NAME})")
_CLOCK = r"[0-9]{1,3}:[0-9:]{2,5}(?:[,.][0-9]+)?"
# The times of a cue, with the number that stands before them.
_CUE_TIMES = re.compile(
    rf"(?m)(?:^[ \t]*[0-9]+[ \t]*\n\s*)?^[ \t]*{_CLOCK}[ \t]*-+ ?>[ \t]*{_CLOCK}.*$"
)
# In VTT, a header, a comment, or the name of a cue.
_VTT_BLOCK = re.compile(
    r"(?m)^(?:WEBVTT|NOTE|STYLE|REGION)\b.*(?:\n(?!.*-->).+)*|(?<=\n\n)(?!.*-->).+(?=\n.*-->)"
)
_CUE_MARKUP = re.compile(
    r"<rt\b[^<>\n]*>[^<>\n]*|</?[\w.:-]+( [^<>\n]*)?>|\{\\[^{}]*\}|\[[^\[\]\n]*\]|♪"
)
_VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)? ([^<>\n]+)> *")
_NEW_SPEAKER = re.compile(r"^(?:-(?![0-9])|>>)? *")
# In a transcript, a time starts a line, or follows a speaker's name on a line of their own.
_LINE_TIME = re.compile(rf"(?m)^[ \t]*{_CLOCK}(?:\s+|$)")
_NAME_AND_TIME = re.compile(rf"(?m)^({_NAME}):?[ \t]+\(?{_CLOCK}\)?:?[ \t]*\n\s*")
_SCREENPLAY_NAME = re.compile(
    r"(?m)^[ \t]*([A-Z][A-Z .'-]{1,30})(?:\([^()\n]*\))?[ \t]*\n[ \t]*(?=\S)"
)
# Each line of a prompt sheet has a number or a file name, which may be a column of its own.
_CLIP_NAME = r'"?[A-Za-z_./-]{0,99}[0-9][A-Za-z0-9_./-]{0,99}"?'
_NAME_FIRST = re.compile(rf"^\s*[^\s|]*[0-9][^\s|]* *[\t|]|^{_CLIP_NAME}[,;]")
_NAME_LAST = re.compile(rf"[\t|,;]{_CLIP_NAME}$")
_LINE_NUMBER = re.compile(r"^\s*[0-9]+[.):]?\s")
# A raised digit after one or two letters is a power, as in m².
_FOOTNOTE = re.compile(
    r" ?\[(?:[0-9]{1,3}(?:[,–-] ?[0-9]{1,3}){0,9}|[*†‡])\](?!\()|[†‡]"
    r"|(?:(?<=[^\W\d]{3})|(?<=[.,;:!?”’\"]))[⁰¹²³⁴⁵⁶⁷⁸⁹]+"
    r"|(?<=[a-z]{4}[.!?])[0-9]{1,2}(?=\s+[A-Z]|\s*\Z)"
)
_BROKEN_WORD = re.compile(r"\b([^\W\d]{1,40})[-\u00ad\u2010][ \t]*\n[ \t]*([^\W\d]+)")


def read_script(path: Path) -> str:
    text = _with_whole_words(_FOOTNOTE.sub("", read_text(path)))
    is_subtitles = bool(_CUE_TIMES.search(text))
    text = text if is_subtitles else _with_plain_labels(text)
    lines = _lines_of_subtitles(text) if is_subtitles else [*filter(str.strip, text.splitlines())]
    if not is_subtitles and any(_is_on_each_line(x, lines) for x in (_NAME_FIRST, _NAME_LAST)):
        text = "\n\n".join(_texts_of_table(text, path))
    elif not is_subtitles and _is_on_each_line(_LINE_NUMBER, lines):
        text = "\n\n".join(_LINE_NUMBER.sub("", line) for line in lines)
    elif 5 * sum(map("".join(lines).count, SENTENCE_ENDS)) < len(lines):
        text = "\n\n".join(lines)  # without punctuation, only the lines show the sentences
    elif is_subtitles:
        text = "".join(" \n"[bool(SPEAKER_LABEL.match(x))] + x for x in lines).strip()
    if not re.search(r"\w", text):
        raise UserError(f"{path} has no words. Give the script that was read, or leave out --text.")
    return text


def _is_on_each_line(label: re.Pattern[str], lines: list[str]) -> bool:
    """Whether nearly every line has a label of its own."""
    labels = {match[0] for line in lines if (match := label.search(line))}
    return len(labels) > max(2, 0.8 * len(lines) - 1)


def _texts_of_table(text: str, path: Path) -> list[str]:
    """A line with only one cell, such as a heading, may have been read too."""
    lines = {number: line for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    try:
        table = read_table(lines, path, "auto")
    except UserError as error:  # its advice is for a filelist
        raise UserError(
            f"{path} has several columns, and it is not clear which one was read aloud. "
            "Keep only the name and the text, or add a header row such as `name|text|notes`."
        ) from error
    rows = sorted([*table.rows, *(row for row, _ in table.skipped)], key=lambda row: row.line)
    is_name_last = mostly(" " in row.path and " " not in row.text for row in table.rows)
    return [row.path if is_name_last or not row.text else row.text for row in rows]


def _with_plain_labels(text: str) -> str:
    """Remove the times of a transcript, and write each label as `Name: `."""
    if len(_NAME_AND_TIME.findall(text)) > 1:
        text = _NAME_AND_TIME.sub(r"\1: ", text)
    if len(_LINE_TIME.findall(text)) > 1:
        text = _LINE_TIME.sub("", text)
    names = [name.strip() for name in _SCREENPLAY_NAME.findall(text)]
    if len(set(names)) < len(names):
        text = _SCREENPLAY_NAME.sub(lambda name: f"{name[1].strip()}: ", text)
    return text


def _with_whole_words(text: str) -> str:
    """Join a word that a line break divides. It keeps a hyphen that it also has elsewhere."""
    hyphenated = set(re.findall(r"\b(?=(\w+-\w+))", text))

    def joined(word: re.Match[str]) -> str:
        kept = f"{word[1]}-{word[2]}"
        return kept if kept in hyphenated or word[2].istitle() else word[1] + word[2]

    return _BROKEN_WORD.sub(joined, text)


def _lines_of_subtitles(text: str) -> list[str]:
    """Remove what is not speech, so that a cue in an unusual form is not lost."""
    text = _VTT_BLOCK.sub("", text) if text.lstrip().startswith("WEBVTT") else text
    cues = [_lines_of_cue(cue) for cue in _CUE_TIMES.split(text)]
    # In rolling captions, a cue starts with the last line of the cue before, and then adds one.
    pairs = list(itertools.pairwise(filter(None, cues)))
    is_rolling = any(
        len(later) > 1 and _words(later[0]) == _words(earlier[-1]) for earlier, later in pairs
    )
    lines = [line for cue in cues for line in cue]
    return [next(same) for _, same in itertools.groupby(lines, _words)] if is_rolling else lines


def _words(line: str) -> str:
    return line[label.end() :] if (label := SPEAKER_LABEL.match(line)) else line


def _lines_of_cue(cue: str) -> list[str]:
    lines = html.unescape(_CUE_MARKUP.sub("", _VOICE_TAG.sub(r"\1: ", cue))).splitlines()
    return [" ".join(spoken.split()) for x in lines if (spoken := _NEW_SPEAKER.sub("", x.strip()))]
