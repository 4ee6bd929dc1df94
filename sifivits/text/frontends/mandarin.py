"""Mandarin G2P: pinyin initials and finals with tones 1 to 5, where 5 is the neutral tone."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sifivits.text.frontends.base import Frontend, G2PError, Phoneme, Pronunciation
from sifivits.text.frontends.espeak import EspeakFrontend
from sifivits.text.frontends.plain import SpacedFrontend
from sifivits.utils.extras import import_optional

NEUTRAL, ERHUA = 5, "rr"
MARKS = {
    **dict.fromkeys("，、；：…—,;:", ","),
    **dict.fromkeys("。.", "."),
    **dict.fromkeys("？?", "?"),
    **dict.fromkeys("！!", "!"),
}
NUMERALS = "零〇一二三四五六七八九十"
DEGREES = "很太真好多最更越较常么样不加延变"
PRONOUNS = "我你您他她它们就还总都也可"
VERBS = "跑走说做写吃看听唱跳长来睡变过玩笑活学讲飞干打画穿好快多累高"  # and some adjectives
# In these words, 儿 is a syllable of its own, and no suffix.
FULL_ER = re.compile("[女男婴幼孤健宠胎生育患孙侄少妻弃]儿|儿[子童女科歌时孙媳戏]")
# Where pypinyin's phrases give the wrong reading of a common polyphone. The first match wins.
POLYPHONES = [
    (f"(?<=[{DEGREES}])长(?![大了出高得辈官])|长(?=[的度短久])", "chang2"),
    (f"(?<=[{PRONOUNS}])得(?=[^到了出分意知以罪奖过])(?=.)", "dei3"),
    (f"(?<=[{VERBS}])得(?![到分出])", "de5"),
    ("(?<=(?P<a>.))(?<=(?P=a){2})地", "de5"),
    (r"(?<=[兴真力速心细静地])地(?![方区球图址点面上下铁震位善])(?=\w)", "de5"),
    ("(?<=[一两三几每])行(?![人动为走])", "hang2"),
    ("(?<=[一两三四五几这那每])只(?![是有要能好])", "zhi1"),
    ("(?<=[很太真好多较么超])重(?![新复来])", "zhong4"),
    ("还(?=[书钱款债清]|给(?!.{1,3}[买做写带送打发]))", "huan2"),
]
_RUNS = re.compile(
    r"(?P<han>[\u3400-\u9fff〇](?: ?[\u3400-\u9fff〇])*)"
    r"|(?P<latin>[A-Za-z]+(?:[ '’-][A-Za-z]+)*)|.",
    re.DOTALL,
)


@dataclass
class _Syllable:
    character: str
    position: int
    letters: str
    tone: int


class MandarinFrontend(Frontend):
    def __init__(self) -> None:
        self._pinyin = import_optional("pypinyin", "zh")
        self._convert = import_optional("pypinyin.contrib.tone_convert", "zh")
        self._segment = import_optional("pypinyin.seg.simpleseg", "zh").seg

    def phonemize(self, text: str) -> list[Phoneme]:
        phonemes: list[Phoneme] = []
        for run in _RUNS.finditer(text):
            start, mark = run.start(), MARKS.get(run[0])
            if run["han"]:
                phonemes += self._han(run[0], start)
            elif run["latin"]:
                phonemes += (
                    phoneme._replace(span=(start + phoneme.span[0], start + phoneme.span[1]))
                    for phoneme in EspeakFrontend("en-us").phonemize(run[0])
                )
            elif mark and phonemes and phonemes[-1].symbol not in ",.?!":
                phonemes.append(Phoneme(mark, 0, run.span()))
            elif run[0].isalnum():  # it is then reported as a rare or unknown symbol
                phonemes.append(Phoneme(run[0], 0, run.span()))
        return phonemes

    def parse_pronunciation(self, phonemes: str) -> Pronunciation:
        """Parse pinyin with tone numbers (`chong2 qing4`), or what `sifivits symbols` prints."""
        if ":" in phonemes:
            return Pronunciation(SpacedFrontend(toned=True).phonemize(phonemes), "他")
        written = phonemes.lower().replace("ü", "v")
        if not re.fullmatch(r"(?:[a-z]{1,6}[1-5] ?)+", written):
            raise G2PError(f"{phonemes!r} is not pinyin; write it like chong2 qing4")
        pairs = re.findall("([a-z]+)([1-5])", written)
        symbols = [Phoneme(x, int(tone)) for letters, tone in pairs for x in self._symbols(letters)]
        return Pronunciation(symbols, "他")

    def _han(self, run: str, start: int) -> Iterator[Phoneme]:
        positions = [start + index for index, character in enumerate(run) if character != " "]
        text = run.replace(" ", "")
        options = {"style": self._pinyin.Style.TONE3, "neutral_tone_with_five": True}
        readings = self._pinyin.lazy_pinyin(text, errors=list, **options)
        for pattern, reading in reversed(POLYPHONES):
            for match in re.finditer(pattern, text):
                readings[match.start()] = reading
        syllables = []
        for character, position, reading in zip(text, positions, readings, strict=True):
            tone = int(reading[-1]) if reading[-1].isdigit() else 0
            syllables.append(_Syllable(character, position, reading.rstrip("12345"), tone))
        _apply_sandhi(syllables, [len(word) for word in self._segment(text)])
        full = {index for match in FULL_ER.finditer(text) for index in range(*match.span())}
        for index, syllable in enumerate(syllables):
            span = (syllable.position, syllable.position + 1)
            if syllable.character == "儿" and index and index not in full:
                yield Phoneme(ERHUA, syllables[index - 1].tone, span)
            else:
                symbols = self._symbols(syllable.letters)
                yield from (Phoneme(symbol, syllable.tone, span) for symbol in symbols)

    def _symbols(self, letters: str) -> list[str]:
        initial, final = self._convert.to_initials(letters), self._convert.to_finals(letters)
        if final == "i" and initial in ("z", "c", "s", "zh", "ch", "sh", "r"):
            final = "ii" if initial in "zcs" else "iii"  # two vowels that pinyin also writes as i
        return [part for part in (initial, final) if part] if final else [letters]


def _apply_sandhi(syllables: list[_Syllable], word_lengths: list[int]) -> None:
    for index, (own, following) in enumerate(itertools.pairwise(syllables)):
        previous = syllables[index - 1].character if index else "-"
        if own.character not in "一不":
            continue
        is_repeated = index > 1 and syllables[index - 2].character == own.character  # 不要不要
        is_inserted = previous == following.character and previous not in NUMERALS  # 看一看
        if is_inserted and not is_repeated:
            own.tone = NEUTRAL
        elif own.character == "不":
            own.tone = 2 if following.tone == 4 else own.tone
        elif previous in NUMERALS + "第初周期" or following.character in NUMERALS + "月号":
            own.tone = 1
        elif previous not in "唯统万之":
            own.tone = 2 if following.tone == 4 or following.character == "个" else 4
    # A third tone rises before another. That happens within words first: 小老虎 is 3, 2, 3.
    boundaries = set(itertools.accumulate(word_lengths))
    for across_words in (False, True):
        for index, (own, following) in enumerate(itertools.pairwise(syllables), start=1):
            if own.tone == following.tone == 3 and (index in boundaries) == across_words:
                own.tone = 2
