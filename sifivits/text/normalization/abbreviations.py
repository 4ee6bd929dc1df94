"""Rules for abbreviations, capitals and Roman numerals."""

import re

from sifivits.text.normalization import numbers
from sifivits.text.normalization.locales import Locale
from sifivits.text.normalization.rules import (
    Match,
    Rules,
    after,
    before,
    full_stop,
    word_after,
    word_before,
)
from sifivits.text.sentences import precedes_name

RULES = Rules()
ROMAN = r"(?=[IVXLCDM])M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})(?<=[IVXLCDM])"


def _words(written: str, locale: Locale) -> str:
    return locale.abbreviations[re.sub("[. ]", "", written)]


@RULES.add(r"\b(St|Dr)\b(?<=<STREET_OR_TITLE>)\.?", needs_digit=False)
def _street_or_title(match: Match, locale: Locale) -> str:
    title, street = locale.lists["street_or_title"][match[1]].split("/")
    if match[1] == "Dr" and precedes_name(before(match), after(match), locale):
        return title
    previous, following = word_before(match), word_after(match)
    follows_name = (previous.istitle() or previous[:1].isdigit()) and not any(
        locale.is_a(name, previous) for name in ("STARTER", "BEFORE_SAINT")
    )
    starts_name = following.istitle() and not locale.is_a("STARTER", following)
    is_first = len(before(match).split()) == 1 or previous.isdecimal()
    is_title = is_first or match[1] == "Dr" or re.match(r" \w+(?:['’]s| St\b)", after(match))
    if starts_name and (is_title or not follows_name):
        return title
    return (street if follows_name else title) + full_stop(match, locale)


@RULES.add(r"(?<![^\W\d])(?<!\.)(<ABBREVIATIONS>)(?:(?<=\.)|\.|(?![\w-]))", needs_digit=False)
def _abbreviation(match: Match, locale: Locale) -> str:
    return _words(match[1], locale) + full_stop(match, locale)


# After an initial, one letter is another initial, and not a title such as the French "M.".
@RULES.add(
    r"(?<![\w.])(?!(?<=[A-Z]\. )\w\b)(<TITLES>)(?:(?<=\.)|\.|(?= [A-ZÀ-Þ]\w))", needs_digit=False
)
@RULES.add(r"(?<![\w.])(<LINKS>)(?:(?<=\.)|\.|(?![\w'’-]))", needs_digit=False)
@RULES.add(r"(?<![\w.])(<BEFORE_NUMBERS>)\.?(?= ?\d| [IVX]+\b)", needs_digit=False)
def _before_more(match: Match, locale: Locale) -> str:
    return _words(match[1], locale)


@RULES.add(r"(?<=[a-z], )<STATES>\b", needs_digit=False)
def _state(match: Match, locale: Locale) -> str | None:
    is_after_city = re.search(r"[A-Z][a-z]+, $", before(match)) and not word_after(match).istitle()
    is_sure = is_after_city and not locale.is_a("NOT_STATE", match[0])
    return (
        locale.lists["states"][match[0]] if is_sure or re.match(r",? \d{5}", after(match)) else None
    )


@RULES.add(rf"\b({ROMAN})\b(?!['’](?!s\b)|[-&]\w|\.\w)(<DATE_DOT>(?<=\.))?", needs_digit=False)
def _roman(match: Match, locale: Locale) -> str | None:
    """The table's agreement sees the numeral, and says whether it is a number, and which form."""
    context = f"{before(match)}#{match[0]}#{after(match)}"
    forms = locale.table.agreement["roman"]
    form = next((x for x, fit in forms.items() if locale.pattern(fit).search(context)), "none")
    if form == "none":
        return None
    spoken = locale.say(form, numbers.from_roman(match[1]), before(match), after(match))
    return spoken and spoken + full_stop(match, locale)


@RULES.add(
    r"\b(?:<ACRONYM>|[A-Z]{1,3}(?=&[A-Z]{1,3}\b)|(?<=[A-Z]&)[A-Z]{2,3}\b)", needs_digit=False
)
def _acronym(match: Match, locale: Locale) -> str:
    return locale.letters(match[0]) + full_stop(match, locale)


@RULES.add(r"(?<![\w'’])([A-HJ-Z])\.(?= [A-Z])", needs_digit=False)
def _initial(match: Match, locale: Locale) -> str | None:
    is_label = locale.is_a("LETTERED", word_before(match).lower())
    if is_label or (full_stop(match, locale) and word_after(match) != "A"):
        return None
    return locale.words.get(match[1], match[1])


@RULES.add(r"\b<WORD_IN_CAPITALS>\b", needs_digit=False)
def _word_in_capitals(match: Match, locale: Locale) -> str | None:
    """espeak spells these words when they are in capitals, as it should in "the US Army"."""
    previous = re.search(r"([^\W\d][\w'’]*)[,:]? $", before(match))
    neighbours = [word for word in (previous and previous[1], word_after(match)) if word]
    is_line = match.string.isupper() and (neighbours or after(match)[:1] in ("'", "’"))
    is_phrase = any(locale.is_a("COMMON_WORD", word) for word in neighbours)
    is_name = previous and locale.is_a("BEFORE_ACRONYM", previous[1].upper())
    return match[0].lower() if (is_line or is_phrase) and not is_name else None
