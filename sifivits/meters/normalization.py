"""A text and its transcript in one spelling, so that only errors of speech count."""

import re
import unicodedata

from rapidfuzz.distance import Levenshtein

from sifivits.utils.extras import from_extra

# A pronunciation in [[ ]], or a number with its signs. Each can be spelt in several ways.
_OPEN_SPELLING = re.compile(
    r"\[\[[^\[\]]+\]\]"
    r"|(?P<currency>[$£€])?(?P<number>[0-9]+(?:[.,][0-9]+)*)(?P<suffix>(?:st|nd|rd|th)\b| ?%)?"
)
ENGLISH_SIGNS = {"$": "dollar", "£": "pound", "€": "euro", "%": "percent"}
ENGLISH_TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor"}
MAX_DIGITS = 15  # longer numbers are read digit by digit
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
    if language not in library.CONVERTER_CLASSES:
        return [plain(found[0])]
    digits, suffix = re.sub("[.,]", "", written), (found["suffix"] or "").strip()
    readings = []
    if len(digits) <= MAX_DIGITS:
        english = language == "en"
        kinds = ["ordinal"] if suffix.isalpha() else ["cardinal"]
        # Other languages mark an ordinal by a full stop, or not at all.
        kinds += ["year"] if english else ["ordinal"] if language in ("de", "nl") else []
        point = "." if english else ","
        whole, _, fraction = written.rpartition(point) if point in written else (written, "", "")
        whole = re.sub("[.,]", "", whole)
        if fraction:
            readings.append(library.num2words(f"{whole}.{fraction}", lang=language))
        else:
            readings += [library.num2words(int(whole), lang=language, to=kind) for kind in kinds]
        if english:
            readings += [reading.replace(" and ", " ") for reading in readings]
            if len(digits) == 4 and digits[1] != "0" and not fraction:
                hundreds, rest = (library.num2words(part) for part in divmod(int(digits), 100))
                readings += [f"{hundreds} hundred{link}{rest}" for link in (" and ", " ")]
    readings.append(" ".join(library.num2words(int(digit), lang=language) for digit in digits))
    if language == "en" and (unit := ENGLISH_SIGNS.get(found["currency"] or suffix)):
        plural = "s" if found["currency"] and written != "1" else ""
        readings = [f"{reading} {unit}{plural}" for reading in readings]
    return [plain(reading) for reading in readings]
