"""Finding the ends of sentences."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

from sifivits.text.normalization.locales import Locale, locale_of

# Attention is quadratic in the length, and voices are trained on single sentences.
MAX_SYMBOLS = 250
FORCED_END = "\u2028"  # white space that ends a sentence, and no paragraph
FUTURE_TEXT = "」"  # this stands for text that has not arrived yet
ORDINAL_DOT_LANGUAGES = {*"cs da de et fi hr hu is lv no pl sk sl sr tr".split()}  # noqa: SIM905
CLOSING_MARKS = "\"'”’»)“‘«‹›"
FOOTNOTE = (
    r"(?:[⁰¹²³⁴-⁹]{1,3}(?:[,˒][⁰¹²³⁴-⁹]{1,3})*|[†‡]"
    r"|\[(?:(?:note )?[1-9][0-9]{0,2}(?:(?:, ?|[-–])[0-9]{1,3})*|[a-f]|citation needed)\](?!\())+"
)

INLINE = re.compile(r"\[\[(\s*[^\s\[\]][^\[\]]*)\]\]")
# French has a space before its closing quotation mark. Spaced dots are one ellipsis.
_SENTENCE_END = re.compile(
    rf"(?<![.!?…])[.!?…।॥؟۔]++(?:\s»(?=\s)|[{CLOSING_MARKS}\]])*(?:{FOOTNOTE})?"
    rf"\s++(?!»(?!\w)|\.(?!\w))|[。！？]+[」』）]*|\n\s*\n|{FORCED_END}"
)
_OTHER_SPACE = re.compile(rf"[^\S \n{FORCED_END}]")  # such as the no-break space after "Mr."
_LAST_WORD = re.compile(r"(?<![\w.'’])[\w.]{1,24}\Z")
_NEXT_WORD = re.compile(
    rf"""["'“‘(]?(\w{{1,12}})(?=[^\w{FUTURE_TEXT}])(\.?)|[0-9]|{FUTURE_TEXT}\Z"""
)
# Aligning phonemes to words is quadratic in the length, and the front ends have length limits.
_PART = re.compile(r".{1,2000}\Z|.{1000,1999}[\s、，]|.{2000}", re.DOTALL)
_UNCLOSED = re.compile(r"\[\[[^\[\]]{0,1000}\]?\Z")


def split_sentences(text: str, language: str = "en") -> Iterator[str]:
    """Yield sentences that join back into the text. A sentence over 2,000 characters is split."""
    masked = INLINE.sub(lambda match: "x" * len(match[0]), _OTHER_SPACE.sub(" ", text))
    ends = (end.end() for end in _SENTENCE_END.finditer(masked) if _is_end(end, language))
    for start, end in itertools.pairwise(itertools.chain([0], ends, [len(text)])):
        yield from (text[slice(*part.span())] for part in _PART.finditer(masked, start, end))


def complete_sentences(text: str, language: str) -> list[str]:
    """Return the sentences whose ends cannot change when more text arrives."""
    unclosed = _UNCLOSED.search(text, max(0, len(text) - 1003))
    known = text[: unclosed.start() if unclosed else None]
    return list(split_sentences(known + FUTURE_TEXT, language))[:-1]


def is_ordinal(*, before: str, after: str, language: str) -> bool:
    """Whether a number with a dot is an ordinal. `after` starts at the word that follows it."""
    locale, next_word = locale_of(language), re.match(r"\W?(\w*)(.?)", after)
    if locale.code not in ORDINAL_DOT_LANGUAGES or next_word is None:
        return False
    if next_word[2] == FUTURE_TEXT or after[:1] == FUTURE_TEXT or not next_word[1][:1].isupper():
        return True
    # German nouns have capitals, so a capital does not show that a new sentence starts.
    word, cue = next_word[1], locale.pattern(r"(?i)(?:^|[.!?:] |\b<ORDINAL_CUE> )$")
    has_cue = cue.search(before) or word.lower() in locale.months or locale.is_a("RANKED", word)
    return bool(locale.code == "de" and has_cue and not locale.is_a("STARTER", word))


def precedes_name(before: str, after: str, locale: Locale) -> bool:
    """Whether "Dr." between two texts is surely a title, even if the name is "Who" or "No"."""
    is_noun = locale.pattern("<BEFORE_NOUN>$").search(before)
    return not is_noun and bool(re.match(rf" ?(?!I\b(?!\.))[A-Z{FUTURE_TEXT}]", after))


def cap_length(symbols: Sequence[str], limit: int = MAX_SYMBOLS) -> Iterator[slice]:
    """Yield slices of at most `limit` symbols, split after a clause or a word where possible."""
    start = 0
    while len(symbols) - start > limit:
        late = range(start + limit, start + limit // 2, -1)
        cuts = (end for marks in (",;:、", " #") for end in late if symbols[end - 1] in marks)
        end = next(cuts, start + limit)
        yield slice(start, end)
        start = end
    yield slice(start, len(symbols))


def _is_end(mark: re.Match[str], language: str) -> bool:
    text = mark.string
    last = _LAST_WORD.search(text, max(0, mark.start() - 24), mark.start())
    after = text[mark.end() : mark.end() + 40]
    is_ellipsis = re.match(r"\.\.|…", mark[0]) or text.endswith(". ", 0, mark.start())
    if is_ellipsis and "\n" not in mark[0] and (after[:1].islower() or after == FUTURE_TEXT):
        return False
    if not last or not re.fullmatch(r"\. *\n? *", mark[0]):
        return True
    word, locale = last[0], locale_of(language)
    before = text[max(0, last.start() - 40) : last.start()]
    if word.isdecimal() or (locale.code != "en" and re.fullmatch("[IVX]{2,}", word)):
        is_amount = re.search(r"[0-9][,:]$|[€$£]$", before[-2:]) or re.fullmatch(r"\d{4,}", word)
        return bool(is_amount) or not is_ordinal(before=before, after=after, language=language)
    return _ends_after_word(word, before=before, after=after, locale=locale)


def _ends_after_word(word: str, *, before: str, after: str, locale: Locale) -> bool:
    """Whether the dot after a word ends the sentence, although the word may be an abbreviation."""
    following = _NEXT_WORD.match(after)
    is_unknown = following is not None and following[0] == FUTURE_TEXT
    goes_on = is_unknown or after[:1].islower()
    has_number = re.match(rf"\d|[IVX]*{FUTURE_TEXT}|(?:[IVX]{{2,}}|[VX])\b", after)

    def is_listed(name: str) -> bool:
        pattern = locale.pattern(rf"(?<![\w.])<{name}>(?:(?<=\.)|\.)$")
        return bool(pattern.search(f"{before[-12:]}{word}."))

    if len(word) == 1 and word.isupper() and locale.pattern(r"(?i)\b<LETTERED> $").search(before):
        return not goes_on
    is_title = is_listed("TITLES") and (
        not locale.is_a("STREET_OR_TITLE", word) or precedes_name(before, after, locale)
    )
    if is_title or is_listed("LINKS") or is_listed("NOT_LAST"):
        return False
    if is_listed("BEFORE_NUMBERS") and has_number:
        return before.endswith(("said ", "say ", "says "))
    is_initials = re.fullmatch(r"[A-HJ-Z]|(?:\w{1,2}\.)+[^\W\d]", word)
    is_month = word.lower() in locale.months and (has_number or goes_on) and word != "May"
    if is_initials or is_month or any(map(is_listed, ("ABBREVIATIONS", "DAYS", "STREET_OR_TITLE"))):
        if "STARTER" not in locale.table.classes:
            return not (is_initials or goes_on or has_number) and after[:1] != FUTURE_TEXT
        # An initial, as in "J. A. Smith", starts no sentence.
        return bool(following and not following[2] and locale.is_a("STARTER", following[1] or ""))
    if len(word) == 1 and word.islower() and goes_on:
        return False
    if len(word) > 1 and (goes_on or has_number) and (is_listed("UNITS") or is_listed("SCALES")):
        return False
    if locale.code == "en" or locale.is_a("WHOLE_WORD", word):
        return True
    return not _is_abbreviation(word, locale.code)


@functools.lru_cache(maxsize=4096)
def _is_abbreviation(word: str, code: str) -> bool:
    import sentencex

    return len(list(sentencex.segment(code, f"Xx yy {word}. Zz yy"))) == 1
