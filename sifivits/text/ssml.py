"""A parser for a subset of SSML. Unsupported markup is an error, so no tag is silently ignored."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple
from xml.parsers import expat

from sifivits.text.languages import CODE
from sifivits.text.sentences import FORCED_END
from sifivits.utils.errors import UserError, some_of

# A bare <break> does not start SSML, because ordinary text may mention one.
OPENING = re.compile(
    r"<(\?xml\s|!DOCTYPE\s+speak|speak[\s>]|break\s*/>|emphasis>|sub\s+alias"
    r"|(break|prosody|phoneme|say-as|emphasis|voice|lang)\s+[\w:-]+\s*=)",
    re.IGNORECASE,
)
MAX_BREAK_SECONDS = 60
MAX_BREAK_HOURS = 2  # of all breaks in one text

ATTRIBUTES = {
    "speak": ("version", "xmlns", "xmlns:xsi", "xsi:schemaLocation", "xml:lang"),
    "p": (),
    "s": (),
    "break": ("time", "strength"),
    "prosody": ("pitch", "rate", "volume", "formant"),
    "emphasis": ("level",),
    "say-as": ("interpret-as", "format"),
    "sub": ("alias",),
    "voice": ("name", "style", "strength"),
    "phoneme": ("ph", "alphabet"),
    "lang": ("xml:lang",),
}
STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.2, "medium": 0.4, "strong": 0.7, "x-strong": 1.2}
PITCHES = {"x-low": -6, "low": -3, "medium": 0, "default": 0, "high": 3, "x-high": 6}
RATES = {"x-slow": 0.5, "slow": 0.75, "medium": 1, "default": 1, "fast": 1.33, "x-fast": 2}
VOLUMES = {"silent": -120, "x-soft": -12, "soft": -6, "medium": 0, "loud": 4, "x-loud": 8}
VOLUMES["default"] = 0
EMPHASIS = {"strong": 1.5, "moderate": 1.0, "none": 0.0, "reduced": -1.0}
EMPHASIS_SEMITONES, EMPHASIS_RATE, EMPHASIS_DB = 2.0, 0.85, 2.0  # at the level `moderate`
SAY_AS = (
    *("characters", "spell-out", "digits", "telephone"),
    *("cardinal", "number", "ordinal", "date", "time"),
)
DATE_FORMATS = ("mdy", "dmy", "ymd", "md", "dm", "ym", "my", "d", "m", "y")
MAX_DB = 24

_AMOUNT = re.compile(r"(?P<sign>[+-]?)(?P<size>[0-9]{0,12}\.?[0-9]{1,12}) ?(?P<unit>[a-z%]*)")
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>|<!DOCTYPE\s[^<>\[]*>")
ENDS = {"p": "\n\n", "s": FORCED_END}
XML_ADVICE = "Close every tag, put all the text in <speak>, and write & as &amp; and < as &lt;"
_ROOT = "whole-text"


class SayAs(NamedTuple):
    kind: str  # one of `SAY_AS`, or "alias"
    detail: str  # the format of a date, or the alias
    number: int  # so that two equal neighbours stay apart


class VoiceChoice(NamedTuple):
    """None keeps the option of `say`."""

    speaker: str | None = None
    style: str | None = None
    style_strength: float | None = None
    formant: float = 0.0  # in semitones; like the speaker, it cannot change within a segment


class Markup(NamedTuple):
    semitones: float = 0.0
    rate: float = 1.0
    written: str | None = None  # the text inside a <phoneme> tag
    decibels: float = 0.0
    say_as: SayAs | None = None
    voice: VoiceChoice = VoiceChoice()
    language: str | None = None  # of a <lang> tag
    is_heading: bool = False  # in Markdown or HTML


class MarkedText(NamedTuple):
    text: str
    markup: Markup


class Break(NamedTuple):
    seconds: float


Part = MarkedText | Break


def emphasized(markup: Markup, level: float = EMPHASIS["moderate"]) -> Markup:
    return markup._replace(
        semitones=markup.semitones + level * EMPHASIS_SEMITONES,
        rate=markup.rate * EMPHASIS_RATE**level,
        decibels=markup.decibels + level * EMPHASIS_DB,
    )


def parse_ssml(text: str, first_line: int = 1) -> tuple[list[Part], str | None]:
    """Return the parts, and the language of the outer <speak> tag, which is optional."""
    builder, parser = _Builder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.open, builder.close
    parser.CharacterDataHandler = builder.add
    # The added root element rules out a DOCTYPE, so the text cannot define XML entities.
    body = _DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text)
    try:
        parser.Parse(f"<{_ROOT}>{body}</{_ROOT}>".encode(errors="replace"), True)
    except (expat.ExpatError, ValueError) as error:
        cause = str(error)
        if isinstance(error, expat.ExpatError):
            cause = f"{expat.ErrorString(error.code)}. {XML_ADVICE}"
        line = first_line + parser.CurrentLineNumber - 1
        raise UserError(f"SSML, line {line}: {cause}.") from error
    breaks = [part for part in builder.parts if isinstance(part, Break)]
    if sum(part.seconds for part in breaks) > 3600 * MAX_BREAK_HOURS:
        raise UserError(f"SSML: the breaks add up to over {MAX_BREAK_HOURS} hours. Shorten them.")
    return builder.parts, builder.language


class _Builder:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.language: str | None = None
        self._markups = [Markup()]
        self._phonemes: str | None = None  # set while a <phoneme> tag is open
        self._written, self._has_speak_tag = "", False

    def open(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._markups) > 1:  # the first tag is the added root
            _check_names(tag, attributes)
        markup = self._markups[-1]
        if self._phonemes is not None or markup.say_as:
            outer = "<say-as> or <sub>" if markup.say_as else "<phoneme>"
            raise ValueError(f"<{tag}> is inside {outer}, which holds only text. Move it out")
        if tag == "speak":
            if self._has_speak_tag:
                raise ValueError("there is a second <speak>. Put all the text in one <speak>")
            self.language, self._has_speak_tag = attributes.get("xml:lang"), True
        elif tag in ENDS:
            self.add(ENDS[tag])
        elif tag == "break":
            joined = attributes == {"strength": "none"}
            self.parts.append(MarkedText(" ", markup) if joined else Break(_seconds(attributes)))
        elif tag == "prosody":
            # Numbers are relative to the text around them. Labels are relative to the voice.
            formant = _semitones(attributes.get("formant"), markup.voice.formant, "formant")
            markup = markup._replace(
                semitones=_semitones(attributes.get("pitch"), markup.semitones, "pitch"),
                rate=_rate(attributes.get("rate"), markup.rate),
                decibels=_decibels(attributes.get("volume"), markup.decibels),
                voice=markup.voice._replace(formant=formant),
            )
        elif tag == "emphasis":
            level = EMPHASIS[_one_of(attributes, "level", EMPHASIS, "moderate")]
            markup = emphasized(markup, level)
        elif tag in ("say-as", "sub"):
            markup = markup._replace(say_as=_say_as(tag, attributes, len(self.parts)))
        elif tag == "voice":
            markup = markup._replace(voice=_voice(attributes, markup.voice))
        elif tag == "lang":
            if not CODE.fullmatch(language := attributes.get("xml:lang", "")):
                raise _invalid("xml:lang", language, "a language tag such as de or pt-BR")
            markup = markup._replace(language=language)
        elif tag == "phoneme":
            self._phonemes, self._written = _phonemes(attributes), ""
            if "alphabet" in attributes:  # SSML ignores white space in IPA
                self._phonemes = "".join(self._phonemes.split())
        self._markups.append(markup)

    def close(self, tag: str) -> None:
        markup = self._markups.pop()
        if tag == "phoneme":
            written = markup._replace(written=self._written.strip())
            self.parts.append(MarkedText(f"[[{self._phonemes}]]", written))
            self._phonemes = None
        elif tag == "sub" and markup.say_as and len(self.parts) == markup.say_as.number:
            self.add(markup.say_as.detail)  # it has no text of its own
        elif tag in ENDS:
            self.add(ENDS[tag])

    def add(self, text: str) -> None:
        if self._phonemes is not None:
            self._written += text
        else:
            self.parts.append(MarkedText(text, self._markups[-1]))


def _check_names(tag: str, attributes: dict[str, str]) -> None:
    if tag not in ATTRIBUTES:
        raise ValueError(f"<{tag}> is not supported. Use only {some_of(ATTRIBUTES)}")
    if unknown := [name for name in attributes if name not in ATTRIBUTES[tag]]:
        raise ValueError(f"{unknown[0]} is not supported in <{tag}>. Leave it out")


def _amount(written: str) -> tuple[float, str]:
    """Return the number and its unit. The unit of a signed number starts with ±. NaN if invalid."""
    if not (match := _AMOUNT.fullmatch(written.strip().lower())):
        return math.nan, ""
    return float(match["sign"] + match["size"]), "±" * len(match["sign"]) + match["unit"]


def _seconds(attributes: dict[str, str]) -> float:
    strength = _one_of(attributes, "strength", STRENGTHS, "medium")
    if "time" not in attributes:
        return STRENGTHS[strength]
    size, unit = _amount(attributes["time"])
    seconds = size * {"s": 1, "ms": 1e-3}.get(unit, math.nan)
    if not seconds <= MAX_BREAK_SECONDS:
        raise _invalid("time", attributes["time"], f"500ms or 1.5s, up to {MAX_BREAK_SECONDS}s")
    return seconds


def _semitones(written: str | None, outer: float, name: str) -> float:
    if written is None or written in PITCHES:
        return PITCHES[written] if written else outer
    size, unit = _amount(written)
    if unit in ("st", "±st"):
        return outer + size
    if unit == "±%" and size > -100:
        return outer + 12 * math.log2(1 + size / 100)
    raise _invalid(name, written, f"+2st, -10% or one of {some_of(PITCHES)}")


def _rate(written: str | None, outer: float) -> float:
    if written is None or written in RATES:
        return RATES[written] if written else outer
    size, unit = _amount(written)
    rate = {"": size, "%": size / 100, "±%": 1 + size / 100}.get(unit, math.nan)
    if not rate > 0:
        raise _invalid("rate", written, f"80%, +20%, 1.2 or one of {some_of(RATES)}")
    return outer * rate


def _decibels(written: str | None, outer: float) -> float:
    if written is None or written in VOLUMES:
        return VOLUMES[written] if written else outer
    size, unit = _amount(written)
    if unit not in ("db", "±db") or not -120 <= size <= MAX_DB:
        raise _invalid("volume", written, f"-6dB, at most +{MAX_DB}dB, or {some_of(VOLUMES)}")
    return outer + size


def _invalid(name: str, written: str, examples: str) -> ValueError:
    return ValueError(f'{name}="{written[:40]}" is not valid; write {examples}')


def _one_of(attributes: dict[str, str], name: str, choices: Collection[str], default: str) -> str:
    if (value := attributes.get(name, default)) not in choices:
        raise ValueError(f'{name}="{value[:40]}" is unknown. Use {some_of(choices)}')
    return value


def _say_as(tag: str, attributes: dict[str, str], number: int) -> SayAs:
    if tag == "sub":
        if not attributes.get("alias", "").strip():
            raise ValueError('<sub> needs the words to say, as alias="..."')
        return SayAs("alias", attributes["alias"], number)
    kind = _one_of(attributes, "interpret-as", SAY_AS, "")
    if "format" not in attributes:
        return SayAs(kind, "", number)
    formats = DATE_FORMATS if kind == "date" else ("hms12", "hms24") if kind == "time" else ()
    if not formats:
        raise ValueError(f'format does nothing with interpret-as="{kind}". Leave it out')
    return SayAs(kind, _one_of(attributes, "format", formats, ""), number)


def _voice(attributes: dict[str, str], outer: VoiceChoice) -> VoiceChoice:
    if not attributes:
        raise ValueError("<voice> needs a name or a style")
    strength, unit = _amount(attributes.get("strength", "1"))
    if unit or math.isnan(strength):
        raise _invalid("strength", attributes["strength"], "a number like 0.5")
    return VoiceChoice(
        attributes.get("name", outer.speaker),
        attributes.get("style", outer.style),
        strength if "strength" in attributes else outer.style_strength,
        outer.formant,
    )


def _phonemes(attributes: dict[str, str]) -> str:
    if (alphabet := attributes.get("alphabet", "ipa")) != "ipa":
        raise ValueError(
            f'alphabet="{alphabet}" is not supported. Leave it out, and write ph as '
            "`sifivits symbols` prints it"
        )
    if not re.fullmatch(r"[^\[\]]+", phonemes := attributes.get("ph", "").strip()):
        raise ValueError('<phoneme> needs its pronunciation, without brackets, as ph="..."')
    return phonemes
