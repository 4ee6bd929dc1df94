"""Filters for a text as it arrives: the tags of chat models, and words broken at a line's end."""

import logging
import re
from collections.abc import Iterable, Iterator

log = logging.getLogger(__name__)

_HIDDEN = "think(?:ing)?|thoughts?|reasoning|reflection|scratchpad|(?:tool|function)_[a-z]{1,12}"
# A tag in backticks is being talked about.
_TAG = re.compile(
    rf"(?<!`)(?:<(?P<hidden>{_HIDDEN})>|</(?:{_HIDDEN})>|</?(?:final_)?(?:answer|response)>"
    r"|<\|im_start\|>assistant|<[|｜][\w▁]{1,24}[|｜]>)",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"`?(?:<(?:\|im_start\|>)?[/|｜\w▁]{0,26})?\Z")
_LONGEST_TAG = 40

CONTEXT = 40  # in characters
# In "pre- and post-war", the hyphen stands for a part that is left out.
_BREAK = re.compile(
    r"(?<=[^\W\d_])[-‐\u00ad] ?\r?\n[ \t]{0,16}"
    r"(?!(?:and|or|und|oder|bis|sowie|och|og|eller)\b)(?=[^\W\d_])"
)
_UNFINISHED_BREAK = re.compile(r"[-‐\u00ad] ?\r?(?:\n[ \t]{0,16}\w{0,5})?\Z")
_COMPOUND_START = re.compile(r"(?i)(?:\b(?:well|self|half|(?:twen|thir|for|fif)ty)|\w-\w+)\Z")


def without_chat_tags(blocks: Iterable[str]) -> Iterator[str]:
    """Leave out reasoning, tool calls and control tags. Only what may start a tag is held back."""
    blocks, buffer, line = iter(blocks), "", ""
    for block in blocks:
        buffer += block
        while (tag := _TAG.search(buffer)) and tag.start() < _finished(buffer):
            before, buffer = buffer[: tag.start()], buffer[tag.end() :]
            line = (line + before).rpartition("\n")[2][-_LONGEST_TAG:]
            yield before
            gap = " "
            if tag["hidden"]:
                gap, buffer = _skip(tag["hidden"], buffer, blocks, starts_line=not line.strip())
            yield gap
        ready, buffer = buffer[: (end := _finished(buffer))], buffer[end:]
        line = (line + ready).rpartition("\n")[2][-_LONGEST_TAG:]
        yield ready
    yield _TAG.sub(" ", buffer)


def _finished(buffer: str) -> int:
    unfinished = _UNFINISHED.search(buffer, max(len(buffer) - _LONGEST_TAG, 0))
    return unfinished.start() if unfinished else len(buffer)


def _skip(name: str, text: str, blocks: Iterator[str], *, starts_line: bool) -> tuple[str, str]:
    """Read on to the end tag. Return what stands for the element, and the text after it."""
    end_tag, searched = re.compile(f"</{name}>", re.IGNORECASE), 0
    while not (end := end_tag.search(text, searched)):
        if (block := next(blocks, None)) is not None:
            searched, text = max(len(text) - _LONGEST_TAG, 0), text + block
        elif starts_line:
            log.warning("<%s> has no </%s>, so the rest of the text is not spoken.", name, name)
            return "", ""
        else:  # as in "use the <think> tag"
            return f"<{name}>{text}", ""
    # The line breaks stay, so that an error in SSML names the right line.
    return " " + "\n" * text.count("\n", 0, end.start()), text[end.end() :]


def join_broken_words(blocks: Iterable[str]) -> Iterator[str]:
    """Join the words that a hyphen breaks. Only what may start a break is held back."""
    seen = held = ""
    for block in blocks:
        text = seen + held + block
        unfinished = _UNFINISHED_BREAK.search(text, max(len(seen), len(text) - CONTEXT))
        end = unfinished.start() if unfinished else len(text)
        yield _joined(text, len(seen), end)
        seen, held = text[max(0, end - CONTEXT) : end], text[end:]
    yield _joined(seen + held, len(seen), len(seen + held))


def _joined(text: str, start: int, end: int) -> str:
    parts = []
    for found in _BREAK.finditer(text, start, end):
        first = text[max(0, found.start() - CONTEXT) : found.start()]
        is_name = first[-1].islower() and text[found.end()].isupper()  # as in "Anglo-Saxon"
        keeps_hyphen = found[0][0] != "\u00ad" and (is_name or _COMPOUND_START.search(first))
        parts.append(text[start : found.start() + bool(keeps_hyphen)])
        start = found.end()
    return "".join(parts) + text[start:end]
