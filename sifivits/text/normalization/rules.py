"""Applying rewrite rules to a text, while remembering where each new character came from."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sifivits.text.frontends.base import Span
from sifivits.text.normalization.locales import Locale

Match = re.Match[str]
RewriteFn = Callable[[Match, Locale], str | None]  # None skips the match
CONTEXT = 40  # the number of characters that a rule may look at on each side


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    rewrite: Callable[[Match], str | None]
    needs_digit: bool = False  # most sentences have none, and so skip the rule


class Rules(list[tuple[str, RewriteFn, bool]]):
    """Rules for any language. An earlier rule wins where two rules overlap."""

    def add(self, template: str, *, needs_digit: bool = True) -> Callable[[RewriteFn], RewriteFn]:
        def register(rewrite: RewriteFn) -> RewriteFn:
            self.append((template, rewrite, needs_digit))
            return rewrite

        return register

    def bind(self, locale: Locale) -> list[Rule]:
        def call(rewrite: RewriteFn, match: Match) -> str | None:
            words = rewrite(match, locale)
            return words and locale.respell(words)

        return [
            Rule(locale.pattern(template), functools.partial(call, rewrite), needs_digit)
            for template, rewrite, needs_digit in self
        ]


class Rewritten(NamedTuple):
    text: str
    origins: list[Span]  # for each character, its span in the original text

    def origin_of(self, span: Span) -> Span:
        return self.origins[span[0]][0], self.origins[max(span[1] - 1, span[0])][1]


def find_edits(
    text: str, rules: Iterable[Rule], fixed: Mapping[Span, str | None]
) -> dict[Span, str]:
    """No rule touches a `fixed` span. It gets the given words, or stays as it is for None."""
    taken = bytearray(len(text))
    edits = {span: words for span, words in fixed.items() if words is not None}
    for start, end in fixed:
        taken[start:end] = b"\1" * (end - start)
    has_digit = re.search(r"[\d¼-¾⅐-⅞]", text)
    for pattern, rule, needs_digit in rules:
        for match in pattern.finditer(text) if has_digit or not needs_digit else ():
            start, end = match.span()
            if not any(taken[start:end]) and (words := rule(match)) is not None:
                edits[start, end], taken[start:end] = words, b"\1" * (end - start)
    return edits


def rewrite(text: str, rules: Iterable[Rule], fixed: Mapping[Span, str | None]) -> Rewritten:
    """Apply the edits of `find_edits`, and keep one space between words."""
    edits = find_edits(text, rules, fixed)
    if not edits and not re.search("^[ ,]| [ ,]|,,| $", text):
        return Rewritten(text, [(index, index + 1) for index in range(len(text))])
    characters, copied = list[tuple[str, Span]](), 0
    for (start, end), words in [*sorted(edits.items()), ((len(text), len(text)), "")]:
        characters += [(text[index], (index, index + 1)) for index in range(copied, start)]
        previous = "".join(character for character, _ in characters[-2:])
        # Before lower case, espeak takes a full stop for the dot of an abbreviation.
        cased = words[:1].upper() + words[1:] if previous == ". " else words
        is_joined = _needs_space(previous[-1:]) and _needs_space(words[:1])
        is_followed = _needs_space(text[end : end + 1]) and not _is_han(words[-1:])
        spaced = " " * is_joined + cased + " " * is_followed
        characters += [(character, (start, end)) for character in spaced]
        is_elided = words.endswith("'") and (start, end) not in fixed  # as in the Italian un'ora
        copied = end + (is_elided and text.startswith(" ", end))
    kept: list[tuple[str, Span]] = []
    for character, span in characters:
        if character == "," and kept and kept[-1][0] == " ":
            kept.pop()
        if character not in " ," or (kept and kept[-1][0] not in " " + character):
            kept.append((character, span))
    kept = kept[:-1] if kept and kept[-1][0] == " " else kept
    return Rewritten("".join(character for character, _ in kept), [span for _, span in kept])


def _needs_space(character: str) -> bool:
    return character.isalnum() and not _is_han(character)


def _is_han(character: str) -> bool:
    return "\u3400" <= character <= "\u9fff"


def before(match: Match) -> str:
    return match.string[max(0, match.start() - CONTEXT) : match.start()]


def after(match: Match) -> str:
    return match.string[match.end() : match.end() + CONTEXT]


def word_before(match: Match) -> str:
    """The previous word, if only a space lies between."""
    found = re.search(r"(\w+)\.? $", before(match))
    return found[1] if found else ""


def word_after(match: Match) -> str:
    found = re.match(r"[ -](\w+)", after(match))
    return found[1] if found else ""


def full_stop(match: Match, locale: Locale) -> str:
    """The dot of an abbreviation may also end the sentence."""
    is_last = re.fullmatch(r"[\"'”’»“)\]]*", after(match))
    ends = is_last or locale.is_a("STARTER", word_after(match))
    return "." if match[0].endswith(".") and ends else ""
