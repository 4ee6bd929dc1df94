"""What the rules know of one language: its CLDR data, joined with its table."""

import functools
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, Literal

from sifivits.text.languages import base_language
from sifivits.text.normalization import numbers
from sifivits.text.normalization.table import Pairs, table_of

Length = Literal["short", "long"]
ABBREVIATIONS = ("titles", "links", "before_numbers", "abbreviations")
# For each kind of number, the rule sets to try if the table's agreement chooses none.
DEFAULT_RULESETS = {
    "ordinal": ("ordinal", "ordinal-masculine"),
    "year": ("year", "numbering-year", "numbering"),
    "full_hour": ("full_hour", "hour", "numbering"),
}
POWERS = ("3", "6", "9", "12")
_NUMERAL = re.compile(r"\d+(?:[.,]\d+)?")


def any_of(names: Iterable[str]) -> str:
    """A pattern for these texts. The space after a dot is optional, as in "z. B." and "z.B."."""
    escaped = map(re.escape, sorted(names, key=len, reverse=True))
    return "|".join(escaped).replace(r"\.\ ", r"\. ?")


def entry(entries: Pairs, written: str) -> str:
    """The entry for a text that `any_of` has matched."""
    return entries.get(written) or next(
        value for key, value in entries.items() if key.replace(" ", "") == written.replace(" ", "")
    )


class Locale:
    def __init__(self, language: str, *, for_espeak: bool) -> None:
        """For espeak, a language that has no full table keeps its digits."""
        import babel

        self.language, self.code = language, base_language(language)
        self.table = table_of(self.code)
        self.words, self.lists = self.table.words, self.table.lists
        self.has_table = "to" in self.words
        self.spells = self.has_table or (not for_espeak and numbers.has_rules(language))
        self._respellings = self.table.sandhi | (self.table.espeak if for_espeak else {})
        names = list(filter(babel.localedata.exists, numbers.cldr_names(language)))
        self.cldr: Any = babel.Locale.parse(names[0] if names else "root")
        self.has_names = bool(names)
        self.is_month_first = self.cldr.date_formats["long"].pattern.startswith("M")
        self._compiled: dict[str, re.Pattern[str]] = {}
        self._cached_name = functools.lru_cache(maxsize=1024)(self._name)

    def pattern(self, template: str) -> re.Pattern[str]:
        """Compile a pattern in which `<NAME>` stands for a class. A missing class never matches."""
        if template not in self._compiled:
            expanded, count = template, 1
            while count:
                expanded, count = re.subn(
                    "<([A-Z_]+)>", lambda x: f"(?:{self._class(x[1]) or '(?!)'})", expanded
                )
            self._compiled[template] = re.compile(expanded)
        return self._compiled[template]

    def is_a(self, name: str, word: str) -> bool:
        return bool(self.pattern(f"<{name}>").fullmatch(word))

    def respell(self, words: str) -> str:
        for old, new in self._respellings.items():
            words = self.pattern(old).sub(new, words)
        return words

    def choose(self, kind: str, before: str, after: str) -> str:
        """The table's first choice of this kind that fits between two texts, or an empty string."""
        context, choices = f"{before.lower()}#{after}", self.table.agreement.get(kind, {})
        return next((key for key, fit in choices.items() if self.pattern(fit).search(context)), "")

    def say(self, kind: str, number: int, before: str = "", after: str = "") -> str | None:
        """Spell an ordinal, a year, a day or the like, in the form that its neighbours need."""
        rulesets = DEFAULT_RULESETS.get(kind, (kind, "numbering"))
        return numbers.spell(number, self.language, self.choose(kind, before, after), *rulesets)

    def split(self, amount: str) -> tuple[str, str, str]:
        """Return the digits of the whole part, the decimal mark, and the decimals."""
        parts = self.pattern(r"(<WHOLE>?)([.,]?)(\d*)").fullmatch(amount)
        whole, mark, decimals = parts.groups() if parts else (amount, "", "")
        return re.sub(r"\D", "", whole), mark, decimals

    def amount(self, written: str, before: str = "", after: str = "") -> str:
        if not self.spells:
            return written.replace(" ", "")
        whole, mark, decimals = self.split(written)
        gender = "" if decimals else self.choose("cardinal", before, after)
        # Outside America, English has "one hundred and one".
        style = "" if self.is_month_first else "numbering-verbose"
        spoken = whole and numbers.cardinal(whole, self.language, gender, style)
        if not decimals:
            return spoken
        point = self.words.get(mark) or numbers.sign_name("7.7", self.language) or mark
        is_number = len(decimals) <= int(self.words.get("decimals_as_number", 1))
        read = numbers.cardinal if is_number else numbers.digit_by_digit
        return f"{spoken} {point} {read(decimals, self.language)}".strip()

    def letters(self, text: str) -> str:
        """espeak reads letters between hyphens by their names."""
        return "-".join(character.upper() for character in text if character.isalpha())

    def date(self, day: str, month: int, year: str = "", *, day_first: bool) -> str:
        """Put a day that is already spelt into CLDR's long date pattern."""
        pattern = (day_first and self.words.get("day_first")) or self.cldr.date_formats[
            "long"
        ].format
        name = self.cldr.months["format"]["wide"][month]
        if not year:
            pattern = re.sub(r"(?<=\)s)[^%]*%\(y\)s.*", "", pattern)
        fields = {"d": day, "MMMM": name, "y": year and self.year(year, f"{name} ")}
        return (pattern % fields).replace(".", "")

    def year(self, digits: str, before: str = "", after: str = "") -> str:
        number = int(digits) + 2000 * (len(digits) == 2 and int(digits) < 10)
        return self.say("year", number, before, after) or digits

    def name(self, noun: str, count: Decimal, length: Length = "long") -> str | None:
        """A noun in the plural form for `count`, with `{}` in the place of the number.

        `noun` is a CLDR unit, a currency code, a power of ten, or a table's forms with slashes.
        """
        # The key is a text, because 1 and 1.0 are equal numbers with different plural forms.
        return self._cached_name(noun, str(count), length)

    def _name(self, noun: str, digits: str, length: Length) -> str | None:
        import babel.numbers
        import babel.units

        count = Decimal(digits)
        if "/" in noun:
            tags = [x for x in ("one", "few", "many") if x in self.cldr.plural_form.tags]
            forms = noun.split("/")
            return "{} " + dict(zip(tags, forms, strict=False)).get(
                self.cldr.plural_form(count), forms[-1]
            )
        if noun.isupper():
            name = babel.numbers.get_currency_name(noun, count, self.cldr)
            return None if name == noun else "{} " + name
        if noun.isdecimal():
            count = count if 1 <= count < 10 else Decimal(5 if count == int(count) else "2.5")
            text = babel.numbers.format_compact_decimal(
                count * 10 ** int(noun), format_type=length, fraction_digits=3, locale=self.cldr
            )
            is_named = len(re.sub(r"[.,]\d+|\D", "", text)) == 1 and any(map(str.isalpha, text))
        else:
            try:
                text = babel.units.format_unit(count, noun, length, "0", self.cldr)
            except babel.units.UnknownUnitError:
                return None
            is_named = noun not in text or self.code == "en" or self.has_table
        name = " ".join(_NUMERAL.sub("{}", text, count=1).split())
        # Where CLDR has no name in the language, it falls back on the symbol.
        is_symbol = length == "long" and not self.has_table
        is_symbol = is_symbol and name == self.name(noun, count, "short")
        return name if is_named and not is_symbol and "{}" in name else None

    def scale(self, written: str, count: Decimal) -> str | None:
        """Like `name`, for "Mio." and the like. A whole word keeps its written form."""
        name = self.name(entry(self.scales, written), count)
        is_word = written.lower() in self._symbols(POWERS, "long")
        return f"{{}} {written.lower()}" if name and is_word else name

    @functools.cached_property
    def units(self) -> Pairs:
        """Symbols and their units: the table's symbols, and CLDR's if they have several letters."""
        own = self._symbols(set(self.lists["units"].values()), "short")
        return {x: unit for x, unit in own.items() if len(x.strip(".")) > 1} | self.lists["units"]

    @functools.cached_property
    def scales(self) -> Pairs:
        """Words such as "million" and "Mio.", and their powers of ten."""
        names = self._symbols(POWERS, "short") | self._symbols(POWERS, "long")
        return names | {x.title(): power for x, power in names.items()} | self.lists["scales"]

    @functools.cached_property
    def currencies(self) -> Pairs:
        local = self.cldr.currency_symbols.items()
        own = {sign: code for code, sign in local if self.is_a("LOCAL_SIGN", sign)}
        codes = self.table.classes["CURRENCY_CODE"].split("|")
        return {code: code for code in codes} | self.lists["currencies"] | own

    @functools.cached_property
    def months(self) -> dict[str, int]:
        """The names and abbreviations of the months, in lower case and without a dot."""
        styles = [(x, y) for x in ("format", "stand-alone") for y in ("wide", "abbreviated")]
        names = (item for x, y in styles for item in self.cldr.months[x][y].items())
        own = {name: int(month) for name, month in self.lists["months"].items()}
        return {name.lower().rstrip("."): month for month, name in names} | own

    @functools.cached_property
    def abbreviations(self) -> Pairs:
        """Each way of writing an abbreviation, without its dots and spaces, and its words."""
        entries = (item for name in ABBREVIATIONS for item in self._cased(name).items())
        return {re.sub("[. ]", "", short): words for short, words in entries}

    def _symbols(self, nouns: Iterable[str], length: Length) -> Pairs:
        counts = [Decimal(count) for count in ("1", "2", "5", "2.5")]
        names = ((self.name(x, count, length), x) for x in sorted(nouns) for count in counts)
        return {name[2:].strip(): x for name, x in names if name and name.startswith("{}")}

    def _cased(self, name: str) -> Pairs:
        """An entry in lower case also matches with a capital, and in capitals with a dot."""
        entries = self.lists[name]
        lower = [(short, words) for short, words in entries.items() if short[0].islower()]
        capitals = {short.upper().removesuffix(".") + ".": words for short, words in lower}
        return capitals | {short[0].upper() + short[1:]: words for short, words in lower} | entries

    def _class(self, name: str) -> str | None:
        key = name.lower()
        if name == "WHOLE":
            has_point = self.cldr.number_symbols["latn"]["decimal"] == "."
            return "<WHOLE_BEFORE_POINT>" if has_point else "<WHOLE_BEFORE_COMMA>"
        if key in ("units", "scales", "currencies", "months"):
            return any_of(getattr(self, key))
        if key in self.lists:
            return any_of(self._cased(key) if key in ABBREVIATIONS else self.lists[key])
        return self.table.classes.get(name)


@functools.cache
def locale_of(language: str, *, for_espeak: bool = True) -> Locale:
    return Locale(language, for_espeak=for_espeak)
