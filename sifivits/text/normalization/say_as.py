"""SSML's `say-as`, with which the writer says what a piece of text is."""

import re

from sifivits.text.frontends.base import G2PError
from sifivits.text.normalization import numbers
from sifivits.text.normalization.codes import spelt
from sifivits.text.normalization.locales import Locale, locale_of
from sifivits.text.ssml import SayAs


def spoken_as(text: str, say_as: SayAs, language: str) -> str:
    kind, detail, locale = say_as.kind, say_as.detail, locale_of(language)
    groups, digits = re.findall("[0-9]+", text), re.sub("[^0-9]", "", text)
    if kind == "alias":
        return detail
    if kind in ("characters", "spell-out"):
        parts = re.findall(r"[0-9]+|[^\W\d_]+|[@._+#/]", text)
        return " ".join(locale.letters(part) or spelt(part, locale) for part in parts)
    if groups and kind in ("digits", "telephone"):
        parts = re.findall(r"[0-9]+|[^\W\d_]+", text)
        spoken = ", ".join(numbers.digit_by_digit(part, language) or part for part in parts)
        return "+ " * text.startswith("+") + spoken
    suffix = r"(\.|<SUFFIXES>|[a-z]{1,3})?" * (kind == "ordinal")
    is_integer = locale.pattern(rf"(<WHOLE>|\d{{1,3}}( \d{{3}}){{1,3}}){suffix}").fullmatch(text)
    is_integer = is_integer if digits else None
    if is_integer and kind in ("cardinal", "number"):
        return numbers.cardinal(str(int(digits)), language)
    if is_integer and kind == "ordinal":
        return locale.say("ordinal", int(digits)) or f"{digits}."
    if kind == "date" and detail:
        if not locale.has_table:
            raise G2PError(f"a date's format is not read in {language}; write the month as a word")
        return _date(text, groups, detail, locale)
    if groups and kind != "ordinal":
        return text  # the normaliser reads it
    raise G2PError(f"{text[:80]!r} cannot be read as {kind}; write it with digits")


def _date(text: str, groups: list[str], order: str, locale: Locale) -> str:
    fields = dict(zip(order, groups, strict=False))
    month, day = (int(fields.get(key, "1")[:3]) for key in "md")
    if len(groups) != len(order) or not (
        0 < month <= 12 and 0 < day <= 31 and len(fields.get("y", "")) <= 4
    ):
        raise G2PError(
            f"{text[:80]!r} is not a date in the format {order}; fix the text or the format"
        )
    spoken_day, year = str(locale.say("day", day)) * ("d" in fields), fields.get("y", "")
    name = locale.cldr.months["stand-alone"]["wide"][month] * ("m" in fields)
    if spoken_day and name:
        return locale.date(spoken_day, month, year, day_first=order[0] == "d")
    return " ".join(filter(None, [spoken_day, name, year and locale.year(year)]))
