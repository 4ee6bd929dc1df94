"""A text and its transcript in one spelling, so that only errors of speech count."""

import functools
import re
import unicodedata
from collections.abc import Callable

from rapidfuzz.distance import Levenshtein

from sifivits.utils.extras import from_extra

# A pronunciation in [[ ]], or a number with its signs. Each can be spelt in several ways.
_OPEN_SPELLING = re.compile(
    r"\[\[[^\[\]]+\]\]"
    r"|(?P<currency>[$£€])?(?P<number>[0-9]+(?:[.,][0-9]+)*)"
    r"(?:(?P<suffix>(?:st|nd|rd|th)\b| ?%)| (?P<scale>thousand|[mb]illion)\b)?"
)
ENGLISH_SIGNS = {"$": "dollar", "£": "pound", "€": "euro", "%": "percent"}
ENGLISH_TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor"}
UNRELIABLE = {"am"}  # num2words fails or hangs on ordinary numbers there
MAX_DIGITS = 9  # longer numbers are read digit by digit
MAX_PRONOUNCED_WORDS = 3  # that one [[ ]] may stand for


def normalized_pair(*, text: str, heard: str, language: str) -> tuple[str, str]:
    """Both as plain words. Where a part has several right spellings, the closest one is taken."""
    likeliest = " ".join(choices[0] for choices in _spellings(text, language, []))
    heard = _closest(_spellings(heard, language, []), likeliest)
    return _closest(_spellings(text, language, heard.split()), heard), heard


def plain(text: str) -> str:
    """Words in lower case. An apostrophe stays only inside a word."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join(filter(None, (word.strip("'") for word in "".join(kept).split())))


def _closest(parts: list[list[str]], other: str) -> str:
    chosen = [choices[0] for choices in parts]
    for index, choices in enumerate(parts):
        before, after = chosen[:index], chosen[index + 1 :]
        distances = [Levenshtein.distance(_joined([*before, x, *after]), other) for x in choices]
        chosen[index] = choices[distances.index(min(distances))]
    return _joined(chosen)


def _joined(parts: list[str]) -> str:
    return " ".join(filter(None, parts))


def _spellings(text: str, language: str, heard: list[str]) -> list[list[str]]:
    """The parts of the text in order, each with its spellings. The first is the likeliest."""
    text, titles = unicodedata.normalize("NFKC", text), ENGLISH_TITLES if language == "en" else {}
    parts, start = [], 0
    for found in [*_OPEN_SPELLING.finditer(text), None]:
        words = plain(text[start : found.start() if found else None]).split()
        parts.append([" ".join(titles.get(word, word) for word in words)])
        if found is None:
            break
        if found["number"]:
            parts.append(_readings(found, language))
        else:  # phonemes have no spelling, so any few words that were heard may be meant
            sizes = range(1, MAX_PRONOUNCED_WORDS + 1)
            parts.append(["", *(" ".join(heard[i:][:n]) for i in range(len(heard)) for n in sizes)])
        start = found.end()
    return parts


def _readings(found: re.Match[str], language: str) -> list[str]:
    library, written = from_extra("num2words", "eval"), found["number"]
    if language not in library.CONVERTER_CLASSES or language in UNRELIABLE:
        return [plain(found[0])]
    say = functools.partial(library.num2words, lang=language)
    digits, suffix = re.sub("[.,]", "", written), (found["suffix"] or "").strip()
    readings = []
    if len(digits) <= MAX_DIGITS:
        # Either mark groups digits in some languages, and starts a fraction in others.
        if re.fullmatch(r"[0-9]+([.,][0-9]{3})*", written):
            readings += _whole_readings(int(digits), say, language, ordinal=suffix.isalpha())
        *groups, fraction = re.split("[.,]", written)
        if groups:
            point = getattr(library.CONVERTER_CLASSES[language], "pointword", "")
            start = f"{say(int(''.join(groups)))} {point}"
            readings += [" ".join([start, *map(say, map(int, fraction))])]
            readings += [f"{start} {say(int(fraction))}"]
    readings.append(" ".join(map(say, map(int, digits))))
    readings = [f"{reading} {found['scale'] or ''}" for reading in readings]
    if language == "en" and (unit := ENGLISH_SIGNS.get(found["currency"] or suffix)):
        plural = "s" if found["currency"] and found[0][1:] != "1" else ""
        readings = [f"{reading} {unit}{plural}" for reading in readings]
    return [plain(reading) for reading in readings]


def _whole_readings(
    number: int, say: Callable[..., str], language: str, *, ordinal: bool
) -> list[str]:
    if language != "en":  # some mark an ordinal only by a full stop
        return [say(number), *([say(number, to="ordinal")] if language in ("de", "nl") else [])]
    readings = [say(number, to="ordinal" if ordinal else "cardinal"), say(number, to="year")]
    if 1100 <= number < 10000 and number % 100:
        readings.append(f"{say(number // 100)} hundred and {say(number % 100)}")
    return [*readings, *(reading.replace(" and ", " ") for reading in readings)]
