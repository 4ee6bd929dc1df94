"""Markdown and HTML, which are read as their words. Italics are read as SSML's emphasis.

In a text with SSML, the SSML is parsed first. Its elements then pass through the Markdown parser as
numbered markers.
"""

import functools
import html
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from html.parser import HTMLParser
from typing import Any

from sifivits.text.sentences import FORCED_END
from sifivits.text.ssml import ATTRIBUTES, OPENING, Break, MarkedText, Markup, Part, emphasized

MAX_MARKUP_CHARACTERS = 20_000  # of one paragraph; a longer one is parsed in parts
# Markers in the words of a block. They are rare punctuation, which Markdown's rules pass over.
ITALIC_START, ITALIC_END = "⸄", "⸅"
# Where a paragraph may first stop being plain text.
FIRST_MARKUP = re.compile(
    r"[*_`<|]|~~|&#?\w+;|\[(?<!\[\[)(?!\[)|^[ \t]*(?:[#>+•=-]|[0-9]{1,2}[.)] )", re.MULTILINE
)
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6", "hr"}
BLOCKS = {*"p div li ul ol dl dt dd table tr pre blockquote section article header footer".split()}  # noqa: SIM905
BLOCKS |= {"main", "nav", "aside", "figure", "figcaption", "caption", "details", "summary", "body"}
INLINE_TAGS = {*"a b i u s em strong span code small big sub sup mark del ins abbr cite q".split()}  # noqa: SIM905
INLINE_TAGS |= {"html", "meta", "link", "font", "center", "time", "kbd", "thead", "tbody", "label"}
INLINE_TAGS |= {*"var samp dfn tt button form input video audio source picture iframe wbr".split()}  # noqa: SIM905
SPACED_TAGS, HIDDEN = {"img", "br", "td", "th"}, {"script", "style", "head"}
_LIST_ITEM = re.compile(
    r"^[ \t]*(?:[-*+•][ \t]+(?![-* ]*$)(?:\[[ xX]\] )?|(?=[0-9]{1,2}[.)] ))", re.MULTILINE
)
# What is not read: front matter, a link's definition, the label of a link, and a footnote's mark.
_UNSPOKEN = re.compile(
    r"\A---\n(?:[\w-]{1,40}:.*\n(?:[ -].*\n){0,40}){1,40}---$"
    r"|^ {0,3}\[[^\[\]\n]{1,200}\]: *(?:\w{2,8}:|[./#<]|\S{1,200}[./]\w)\S*(?: [\"'(].*)?$"
    r"|\[\^\w{1,20}\]:?",
    re.MULTILINE,
)
_REFERENCE_LINK = re.compile(r"(?<!\[)\[(?!\d+\])([^\[\]]{1,200})\]\[[^\[\]]{0,40}\]")
COMMENT = "!--"

_ANGLE = "⸂"  # stands for a < that belongs to the text or to HTML, while SSML is parsed
_HTML = HEADINGS | BLOCKS | INLINE_TAGS | HIDDEN | SPACED_TAGS
_HTML -= {*ATTRIBUTES, "audio", "mark"}  # SSML has these two, and they are refused
_NOT_SSML = re.compile(
    rf"&(?:#?\w{{1,32}};)?|(?!{OPENING.pattern})"
    rf"<(?![!?]|/?(?!(?:{'|'.join(_HTML)})[\s/>])[a-z][\w:-]*(?:\s[^<>]*)?/?>)",
    re.IGNORECASE,
)
_LOOKS_LIKE_HTML = re.compile(r"&(?=#?\w+;)|<(?=\S)")
_MARKER = re.compile(rf"({ITALIC_START}|{ITALIC_END}|⸀[0-9]{{1,9}}⸁)")
_MARKERS_BEFORE_BLOCK = re.compile(r"^[ \t]*((?:⸀[0-9]+⸁)+)( *#{1,6} |[-*+>] )", re.MULTILINE)
_SOME = f".{{1,{MAX_MARKUP_CHARACTERS}}}"
_PARAGRAPH = re.compile(rf"{_SOME}?(?:\n\s*\n|\Z)|{_SOME}[\s⸁]|{_SOME}", re.DOTALL)


class MarkupReader(HTMLParser):
    """Reads a text paragraph by paragraph. A tag that HTML does not have stays text."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[tuple[bool, list[str]]] = []
        self._hidden: set[str] = set()
        self._source = ""

    @property
    def is_hiding(self) -> bool:
        return bool(self._hidden)

    def read(self, paragraph: str) -> Iterator[tuple[bool, str]]:
        """Yield each block: whether it is a heading or a rule, and its words."""
        source = _REFERENCE_LINK.sub(r"\1", _UNSPOKEN.sub("", self._without_comments(paragraph)))
        self._source = _LIST_ITEM.sub("\n", re.sub(r"(?<=[0-9])\*(?=[0-9])", r"\\*", source))
        self._blocks = [(False, [])]
        self.feed(_markdown().render(self._source))
        self.close()
        self.reset()
        for is_heading, parts in self._blocks:
            if (text := "".join(parts).strip()) or is_heading:
                yield is_heading, re.sub(r"\n\s*", "\n", text)

    def _without_comments(self, paragraph: str) -> str:
        """Remove the parts of a comment that spans paragraphs. HTMLParser removes the others."""
        if COMMENT in self._hidden:
            _, end, paragraph = paragraph.partition("-->")
            self._hidden -= {COMMENT} if end else set()
        if paragraph.lstrip().startswith("<!--") and "-->" not in paragraph:
            self._hidden.add(COMMENT)
            return ""
        return paragraph

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden -= {"head"} if tag == "body" else set()  # its end tag is optional
        if self._is_prose(tag, attrs):
            self.handle_data(self.get_starttag_text() or "")
        elif tag in HIDDEN:
            self._hidden.add(tag)
        elif tag in HEADINGS | BLOCKS:
            self._blocks += [(tag in HEADINGS, []), *[(False, [])] * (tag == "hr")]
        elif tag in ("em", "i"):
            self.handle_data(ITALIC_START)
        elif tag in SPACED_TAGS:
            is_later_cell = tag[0] == "t" and "".join(self._blocks[-1][1]).strip()
            self.handle_data(f"{',' if is_later_cell else ''} {dict(attrs).get('alt') or ''}")
        elif tag not in INLINE_TAGS:
            self.handle_data(self.get_starttag_text() or "")

    def _is_prose(self, tag: str, attrs: list[tuple[str, str | None]]) -> bool:
        """As in "use the <style> tag" and "if a<b and c>d"."""
        if f"</{tag}" in self._source.lower() or not "".join(self._blocks[-1][1]).strip():
            return False
        return tag in HIDDEN or (bool(attrs) and all(value is None for _, value in attrs))

    def set_cdata_mode(self, elem: str, **options: Any) -> None:
        if elem in self._hidden:  # otherwise HTMLParser would wait for an end tag
            super().set_cdata_mode(elem, **options)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        self._hidden.discard(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in HIDDEN:
            self._hidden.discard(tag)
        elif tag in HEADINGS | BLOCKS:
            self._blocks.append((False, []))
        elif tag in ("em", "i"):
            self.handle_data(ITALIC_END)
        elif tag not in INLINE_TAGS | SPACED_TAGS:
            self.handle_data(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._blocks[-1][1].append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # the default asserts on a malformed `<![`


@functools.cache
def _markdown() -> Any:
    from markdown_it import MarkdownIt

    # Indented prose is no code, and "14. Mai" at the start of a line is no numbered list.
    # "[Ann]: Hello." is a line of a play, and no link.
    unwanted = ["code", "list", "reference"]
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(unwanted)


def as_xml(text: str) -> str:
    """Hide from the SSML parser each & and < that belongs to the text or to HTML."""
    return _NOT_SSML.sub(
        lambda x: _ANGLE if x[0] == "<" else html.escape(html.unescape(x[0])), text
    )


def read_markdown(
    parts: Sequence[Part], reader: MarkupReader | None, *, reads_italics: bool
) -> list[Part]:
    """Read the Markdown and HTML in parsed SSML. Without a reader, they stay text."""
    restored = [
        x if isinstance(x, Break) else x._replace(text=x.text.replace(_ANGLE, "<")) for x in parts
    ]
    if reader is None:
        return restored
    blocks = _blocks(_MARKERS_BEFORE_BLOCK.sub(r"\2\1", "".join(_with_markers(parts))), reader)
    return list(parts_of(blocks, restored, reads_italics=reads_italics))


def parts_of(
    blocks: Iterable[tuple[bool, str]], parts: Sequence[Part] = (), *, reads_italics: bool
) -> Iterator[Part]:
    """Turn the markers in blocks of text back into markup, breaks and literal text."""
    current, done = Markup(), 0
    # The last marker brings back any break that Markdown dropped, as in the address of a link.
    for is_heading, text in itertools.chain(blocks, [(False, f"⸀{len(parts)}⸁")]):
        is_italic = False
        for piece in filter(None, _MARKER.split(text)):
            if piece in (ITALIC_START, ITALIC_END):
                is_italic = reads_italics and piece == ITALIC_START
                continue
            found: Sequence[Part] = [MarkedText(piece, current)]
            if _MARKER.fullmatch(piece):
                passed = parts[done : int(piece[1:-1]) + 1]
                found, done = [x for x in passed if _is_literal(x)], done + len(passed)
                texts = [x for x in passed if isinstance(x, MarkedText) and not _is_literal(x)]
                current = texts[-1].markup if texts else current
            for part in found:
                if isinstance(part, MarkedText):
                    own = emphasized(part.markup) if is_italic else part.markup
                    part = MarkedText(part.text, own._replace(is_heading=is_heading))
                yield part


def _is_literal(part: Part) -> bool:
    """Whether Markdown must leave the part as it is."""
    if isinstance(part, Break):
        return True
    return part.text == FORCED_END or part.markup.written is not None or bool(part.markup.say_as)


def _with_markers(parts: Sequence[Part]) -> Iterator[str]:
    current = Markup()
    for index, part in enumerate(parts):
        if isinstance(part, Break) or _is_literal(part):
            yield f"⸀{index}⸁"
            continue
        if part.markup != current:
            yield f"⸀{index}⸁"
        current = part.markup
        yield _LOOKS_LIKE_HTML.sub(lambda x: html.escape(x[0]), part.text).replace(_ANGLE, "<")


def _blocks(text: str, reader: MarkupReader) -> Iterator[tuple[bool, str]]:
    """Yield each block and each gap between blocks, with whether it is a heading or a rule."""
    for paragraph in _PARAGRAPH.findall(text):
        if not (reader.is_hiding or FIRST_MARKUP.search(paragraph)):
            yield False, paragraph
            continue
        for index, (is_heading, words) in enumerate(reader.read(paragraph)):
            yield is_heading, f"\n\n{words}" if index or is_heading else words
        yield False, paragraph[len(paragraph.rstrip()) :]
