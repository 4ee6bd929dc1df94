"""Splitting plain text, Markdown, HTML or SSML into segments that a voice speaks one at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from sifivits.text.filters import join_broken_words, without_chat_tags
from sifivits.text.frontends.base import normalize_whitespace
from sifivits.text.markup import (
    FIRST_MARKUP,
    MAX_MARKUP_CHARACTERS,
    MarkupReader,
    as_xml,
    parts_of,
    read_markdown,
)
from sifivits.text.sentences import CLOSING_MARKS, complete_sentences, split_sentences
from sifivits.text.ssml import OPENING, Break, MarkedText, Markup, Part, parse_ssml

BLOCK_CHARACTERS = 4096  # a long text is read in blocks, so that the time grows in line with it
_BLANK_LINE = re.compile(r"\n\s*\n")
_CLOSING_MARKS = re.compile(r"""(\s*[.,;:!?…”»)]|["'’])++(?!\w)|\s*[。、！？」]+""")
_QUOTED_END = re.compile(rf"[!?]\s?[{CLOSING_MARKS}]$")


class Boundary(IntEnum):
    """What lies before a segment. A higher one gets a longer pause."""

    NONE = 0  # the start of the text, or an SSML break
    CLAUSE = 1
    SENTENCE = 2
    PARAGRAPH = 3
    HEADING = 4


class TextSegment(NamedTuple):
    text: str  # with normalised whitespace
    markup: Sequence[Markup]  # one for each character
    language: str | None = None  # if the markup names it
    # An SSML break replaces the silence at that end of the segment.
    after_break: bool = False
    before_break: bool = False
    boundary: Boundary = Boundary.NONE
    is_followed: bool = False  # by a pause, as far as is known when the segment is complete


class _Segmenter:
    """Turns consecutive sentences into segments, and finds the boundary before each."""

    def __init__(self) -> None:
        self.boundary, self.previous, self._gap = Boundary.NONE, "", ""

    def raise_boundary(self, boundary: Boundary) -> None:
        self.boundary = max(self.boundary, boundary) if self.previous else Boundary.NONE

    def segments(self, sentences: Iterable[str], *, is_last: bool = False) -> Iterator[TextSegment]:
        listed = list(sentences)
        for index, sentence in enumerate(listed, start=1):
            self._add_gap(sentence[: len(sentence) - len(sentence.lstrip())])
            if not (text := normalize_whitespace(sentence)):
                continue
            # In `"Are you coming?" she asked.`, the sentence goes on.
            continues = _QUOTED_END.search(self.previous) and text[0].islower()
            is_cut = self.previous[-1:].isalnum() or self.previous[-1:] in ",;:"
            self.raise_boundary(Boundary.CLAUSE if continues or is_cut else Boundary.SENTENCE)
            is_followed = not is_last or any(map(normalize_whitespace, listed[index : index + 9]))
            markup = [Markup()] * len(text)
            yield TextSegment(text, markup, boundary=self.boundary, is_followed=is_followed)
            self.boundary, self.previous, self._gap = Boundary.NONE, text, ""
            self._add_gap(sentence[len(sentence.rstrip()) :])

    def _add_gap(self, whitespace: str) -> None:
        self._gap += "\n" * min(whitespace.count("\n"), 2 - len(self._gap))
        if len(self._gap) == 2:
            self.raise_boundary(Boundary.PARAGRAPH)


class _TextReader(_Segmenter):
    """Reads a text as it arrives. Markup is read only when its paragraph is complete."""

    def __init__(self, language: str, *, reads_markup: bool, reads_italics: bool) -> None:
        super().__init__()
        self.language, self.reads_italics = language, reads_italics
        self.markdown = MarkupReader() if reads_markup else None
        self.buffer, self.line, self._is_at_line_start = "", 1, True

    def read(self, *, is_last: bool) -> Iterator[TextSegment]:
        while True:
            # This prefix keeps a `-` in the middle of a line from starting a list.
            prefix = "" if self._is_at_line_start else "\u200b"
            markup = self.markdown and FIRST_MARKUP.search(prefix + self.buffer)
            is_hiding = self.markdown is not None and self.markdown.is_hiding
            start = 0 if is_hiding else markup.start() - len(prefix) if markup else None
            if sentences := complete_sentences(self.buffer[:start], self.language):
                self._take(sum(map(len, sentences)))
                yield from self.segments(sentences)
            elif start is None or self.markdown is None or not self.buffer:
                break
            elif end := self._paragraph_end(start, is_last=is_last):
                paragraph = prefix + self._take(end)
                ends_text = is_last and not self.buffer
                yield from self._paragraph(self.markdown, paragraph, is_last=ends_text)
            else:
                return
        if is_last:
            yield from self.segments(split_sentences(self.buffer, self.language), is_last=True)

    def read_ssml(self, start: int, remainder: str) -> Iterator[TextSegment | Break]:
        """Read the buffer, whose first SSML tag is at `start`, and the remainder of the text."""
        before, rest = self.buffer[:start], self.buffer[start:] + remainder
        # A whole SSML document must be valid XML. Single tags may stand in any text.
        is_document = re.match(r"(?i)<(?:[?!]|speak)", rest)
        parts, tag = parse_ssml(as_xml(before) + (rest if is_document else as_xml(rest)), self.line)
        parts = read_markdown(parts, self.markdown, reads_italics=self.reads_italics)
        for item in _ssml_segments(parts, self, tag or self.language):
            yield item if isinstance(item, Break) else item._replace(language=tag)

    def _paragraph_end(self, start: int, *, is_last: bool) -> int | None:
        if blank := _BLANK_LINE.search(self.buffer, start, MAX_MARKUP_CHARACTERS):
            return blank.end()
        if len(self.buffer) > MAX_MARKUP_CHARACTERS:
            last_space = self.buffer.rfind(" ", start + 1, MAX_MARKUP_CHARACTERS)
            return last_space + 1 or MAX_MARKUP_CHARACTERS
        return len(self.buffer) if is_last else None

    def _paragraph(
        self, markdown: MarkupReader, paragraph: str, *, is_last: bool
    ) -> Iterator[TextSegment]:
        blocks = list(markdown.read(paragraph))
        starts_block = re.match(r"\s*(?:[-*+•>|]\s|[0-9]{1,2}[.)] |<(?:p|div|li)\b)", paragraph)
        for index, (is_heading, text) in enumerate(blocks):
            boundary = Boundary.HEADING if is_heading else Boundary.PARAGRAPH
            if index or is_heading or starts_block:
                self.raise_boundary(boundary)
            ends_text = is_last and index == len(blocks) - 1
            parts = parts_of([(False, text)], reads_italics=self.reads_italics)
            runs = [part for part in parts if isinstance(part, MarkedText)]
            yield from _marked_segments(runs, self, self.language, is_last=ends_text)
            if is_heading:
                self.raise_boundary(boundary)
        self._add_gap(paragraph[len(paragraph.rstrip()) :])

    def _take(self, count: int) -> str:
        taken, self.buffer = self.buffer[:count], self.buffer[count:]
        self.line += taken.count("\n")
        self._is_at_line_start = taken.rstrip(" \t").endswith("\n")
        return taken


def plain_segments(sentences: Iterable[str]) -> Iterator[TextSegment]:
    return _Segmenter().segments(sentences, is_last=True)


def split_text(
    text: str | Iterable[str],
    language: str = "en",
    *,
    reads_markup: bool = True,
    reads_italics: bool = True,
) -> Iterator[TextSegment | Break]:
    """Yield each sentence once it is complete. After an SSML tag, all the input is read first."""
    if isinstance(text, str):
        whole = "".join(without_chat_tags(_in_blocks(text))) if reads_markup else text
        blocks = iter([whole.rstrip()]) if OPENING.search(whole) else _in_blocks(whole.rstrip())
    else:
        blocks = without_chat_tags(text) if reads_markup else iter(text)
    blocks = join_broken_words(blocks)
    reader = _TextReader(language, reads_markup=reads_markup, reads_italics=reads_italics)
    for block in blocks:
        reader.buffer += block
        if tag := OPENING.search(reader.buffer):
            yield from reader.read_ssml(tag.start(), "".join(blocks))
            return
        yield from reader.read(is_last=False)
    yield from reader.read(is_last=True)


def _in_blocks(text: str) -> Iterator[str]:
    return (text[at : at + BLOCK_CHARACTERS] for at in range(0, len(text), BLOCK_CHARACTERS))


def _ssml_segments(
    parts: Sequence[Part], segmenter: _Segmenter, language: str
) -> Iterator[TextSegment | Break]:
    between, breaks = _split_at_breaks(parts)
    for index, runs in enumerate(between):
        segments: list[TextSegment] = []
        groups = itertools.groupby(runs, lambda run: (run.markup.voice, run.markup.is_heading))
        for (_, is_heading), group in groups:
            boundary = Boundary.HEADING if is_heading else Boundary.NONE
            segmenter.raise_boundary(boundary)
            segments += _marked_segments(list(group), segmenter, language)
            segmenter.raise_boundary(boundary)
        if with_words := [at for at, x in enumerate(segments) if re.search(r"\w", x.text)]:
            first, last = with_words[0], with_words[-1]
            if index:
                segments[first] = segments[first]._replace(after_break=True, boundary=Boundary.NONE)
            has_break = index < len(breaks)
            segments[last] = segments[last]._replace(before_break=has_break, is_followed=False)
        yield from segments
        yield from breaks[index : index + 1]


def _split_at_breaks(parts: Sequence[Part]) -> tuple[list[list[MarkedText]], list[Break]]:
    """Group the text before, between and after the breaks. Punctuation stays with its word."""
    between, breaks = [list[MarkedText]()], list[Break]()
    for part in parts:
        if isinstance(part, Break):
            between.append([])
            breaks.append(part)
            continue
        if breaks and not between[-1] and (marks := _CLOSING_MARKS.match(part.text)):
            between[-2].append(MarkedText(marks[0].lstrip(), part.markup))
            part = MarkedText(part.text[marks.end() :], part.markup)
        between[-1].append(part)
    return between, breaks


def _marked_segments(
    runs: Sequence[MarkedText], segmenter: _Segmenter, language: str, *, is_last: bool = False
) -> Iterator[TextSegment]:
    # Normalising whitespace keeps the visible characters in order, so their markup can be reused.
    visible = (run.markup for run in runs for x in run.text if normalize_whitespace(x))
    sentences = split_sentences("".join(run.text for run in runs), language)
    for segment in segmenter.segments(sentences, is_last=is_last):
        markup: list[Markup] = []
        for word in segment.text.split(" "):
            markup += itertools.islice(visible, len(word))
            markup.append(markup[-1])
        yield segment._replace(markup=markup[:-1])
