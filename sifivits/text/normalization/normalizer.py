"""The normaliser of a voice, which chooses the rules for a language and a front end."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import regex

from sifivits.config.schema import FrontendName
from sifivits.text.frontends.base import G2PError, Span
from sifivits.text.languages import base_language
from sifivits.text.normalization import abbreviations, codes, mandarin, quantities, signs, times
from sifivits.text.normalization.locales import locale_of
from sifivits.text.normalization.rules import Match, Rewritten, Rule, Rules, rewrite
from sifivits.text.sentences import FOOTNOTE
from sifivits.text.skipped import note_skipped

DASHES = "—―–-"
MARKS = {**dict.fromkeys("।॥。۔", "."), "؟": "?", "،": ",", "؛": ";", "、": ","}
SCRIPTS = {"Jpan": "Han Hiragana Katakana", "Kore": "Hangul Han", "Hans": "Han", "Hant": "Han"}
_EMOJI: Any = regex.compile(
    r"(?:(?![©®™‼⁉])[\p{ExtPict}\p{Emoji_Modifier}\p{RI}][\uFE0F\u200D\U000E0020-\U000E007F]*)+|[\uFE0F\u20E3]+"
)
# After a number or a short word, a raised digit is a power, and brackets hold an index.
_FOOTNOTE = re.compile(
    rf"(?=[\[⁰¹²³⁴-⁹†‡])(?:(?<=[.,;:!?\"”’»])|(?<=[^\W\d]{{3}})|(?<=[\d)])(?=\[)){FOOTNOTE}"
)
_PAUSE = Rule(
    re.compile(r"[—―]+|-{2,}(?![->])|(?<= )[-–](?= )|(?<=[^\W\d])–(?=[^\W\d])"), lambda _: ", "
)
# espeak reads the code of a sign such as ★, and spells the word beside it.
_ORNAMENTS: Any = regex.compile(r"(?V1)[[■-➿]&&\p{So}--[♭♮♯]]+")
_PUNCTUATION = [
    # Without a space after the mark, espeak would run the two words together.
    Rule(re.compile(r"(?<=[^\W\d])[?!](?=[A-Z][a-z])"), lambda match: match[0]),
    Rule(re.compile(r"(?:…|\.{3,})(?=[\"'”’»)]*$)"), lambda _: "."),
    Rule(re.compile(f"[{''.join(MARKS)}]"), lambda match: MARKS[match[0]]),
]


@functools.cache
def language_rules(language: str, *, for_espeak: bool = True) -> list[Rule]:
    """The order matters: a date is not a fraction, and the unit in "5 m" is not an initial."""
    locale = locale_of(language, for_espeak=for_espeak)
    if not locale.has_table:
        numbers = Rules([*quantities.RULES, *quantities.NUMBERS])
        return numbers.bind(locale) if locale.has_names or locale.spells else []
    exceptions = [
        Rule(locale.pattern(pattern), functools.partial(Match.expand, template=words))
        for pattern, words in locale.table.patterns.items()
    ]
    formats = Rules([*times.NUMERIC_DATES, *codes.RULES, *times.RULES, *signs.EQUATIONS])
    words = Rules([*quantities.RULES, *abbreviations.RULES, *signs.RULES, *quantities.NUMBERS])
    return [*codes.ADDRESSES.bind(locale), *exceptions, *formats.bind(locale), *words.bind(locale)]


class Normalizer:
    def __init__(self, frontend: FrontendName, *, skip_unknown: bool = False) -> None:
        self.frontend, self.skip_unknown = frontend, skip_unknown

    def __call__(self, text: str, language: str, fixed: Mapping[Span, str | None]) -> Rewritten:
        """No rule touches a `fixed` span. It gets the given words, or stays as it is for None."""
        rules = [Rule(_EMOJI, _leave_out), Rule(_FOOTNOTE, _leave_out)]
        if self.frontend == "chars":
            rules += [*language_rules(language, for_espeak=False), _PAUSE]
        elif (code := base_language(language)) != "ja" or self.frontend == "espeak":
            rules += [Rule(_foreign_words(language), lambda x: self._foreign_word(x, language))]
            if code == "zh" and self.frontend == "mandarin":
                rules += mandarin.RULES.bind(locale_of(language))
            else:
                rules += [Rule(_ORNAMENTS, _leave_out), *language_rules(language)]
                rules += [_PAUSE, *_PUNCTUATION]
        return rewrite(text, rules, fixed)

    def _foreign_word(self, match: Match, language: str) -> str | None:
        if len(match[0]) == 1 and "GREEK" in unicodedata.name(match[0], ""):
            return None  # espeak knows the names of π and μ
        if not self.skip_unknown:
            raise G2PError(
                f"the word {match[0][:80]!r} is in a script that {language} does not use; write it "
                "in the voice's script, remove it, or restart with --skip-unknown"
            )
        return _leave_out(match)


def _leave_out(match: Match) -> str:
    note_skipped([match[0]])
    return ""


@functools.cache
def _foreign_words(language: str) -> Any:
    """Every espeak voice can read Latin letters."""
    import langcodes

    code = base_language(language)
    script = (
        langcodes.Language.get(code).maximize().script if langcodes.tag_is_valid(code) else None
    )
    if script is None or code == "grc":
        return re.compile("(?!)")
    own = "".join(rf"\p{{{name}}}" for name in SCRIPTS.get(script, script).split())
    return regex.compile(rf"(?V1)(?:[\p{{L}}--[{own}\p{{Latin}}\p{{Common}}]]\p{{M}}*)+")
