"""`pytest -s` prints the score on the English cases, beside the score of espeak alone."""

import contextlib
import random
import re
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sifivits import UserError
from sifivits.config.schema import DataConfig
from sifivits.text.frontends.base import is_pause
from sifivits.text.lexicon import DictionaryEntry
from sifivits.text.normalization.normalizer import Normalizer
from sifivits.text.normalization.table import FOLDER
from sifivits.text.phonemizer import Phonemizer
from sifivits.text.questions import question_rise
from sifivits.text.segments import TextSegment, split_text
from sifivits.text.skipped import collect_skipped
from sifivits.text.words import written_words

LINES = Path(__file__).with_name("english_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.split("|") for line in LINES if not line.startswith("# ")]

EVERYDAY = sorted(Path(__file__).with_name("everyday").glob("*.txt"))


def reader(language="en-us", frontend="espeak", *entries, **options):
    return Phonemizer(DataConfig(frontend=frontend, language=language, **options), entries)


def spoken(text, language="en-us", frontend="espeak"):
    phonemizer, segments = reader(language, frontend), split_text(text, language)
    return [phonemizer.normalize(segment.text, language).text for segment in segments]


def sounds(phonemizer, text):
    symbols = phonemizer.phonemize(text).symbols
    return "".join(x for x in symbols if not is_pause(x) and x not in "ˈˌ")


def test_english_cases():
    def words(text):
        return re.findall(r"[\w']+", text.lower())

    wrong = [
        (text, said)
        for text, *readings in CASES
        if words(said := " ".join(spoken(text))) not in map(words, readings)
    ]
    alone = reader(normalize=False)
    right_alone = sum(sounds(alone, x) in [sounds(alone, y) for y in ys] for x, *ys in CASES)
    print(f"Right: {len(CASES) - len(wrong)} of {len(CASES)}. espeak alone: {right_alone}.", wrong)
    assert len(CASES) == 200
    assert wrong == []


@pytest.mark.parametrize("path", EVERYDAY, ids=lambda path: path.stem)
def test_everyday_cases(path):
    """The cases are model-labelled. A line has a text, and then the readings that are right."""

    def letters(text):
        return re.sub(r"\W", "", text.lower())

    lines = path.read_text(encoding="utf-8").splitlines()
    cases = [line.split("|") for line in lines if not line.startswith("# ")]
    wrong = [
        (text, said)
        for text, *readings in cases
        if letters(said := " ".join(spoken(text, path.stem))) not in map(letters, readings)
    ]
    print(f"{path.stem}: {len(cases) - len(wrong)} of {len(cases)} are right.")
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A nega-\ntive one.", "A negative one."),
        ("A nega-\r\n  tive *one*.", "A negative one."),
        ("A nega\u00ad\ntive one.", "A negative one."),
        ("<speak>A nega-\ntive one.</speak>", "A negative one."),
        ("A well-\nknown Anglo-\nSaxon son-in-\nlaw.", "A well-known Anglo-Saxon son-in-law."),
        ("Both pre-\nand post-war.", "Both pre- and post-war."),
        ("He stopped- then left-", "He stopped- then left-"),
    ],
)
def test_a_word_broken_at_a_line_end_is_one_word(text, expected):
    for blocks in (text, iter(text)):
        assert [segment.text for segment in split_text(blocks)] == [expected]


def test_a_chars_voice_gets_correct_spelling_and_no_invented_numbers():
    assert spoken("Es sind 145.", "de", "chars") == ["Es sind einhundertfünfundvierzig."]
    assert spoken("У меня 25.", "ru", "chars") == ["У меня двадцать пять."]
    assert spoken("Mo ní 25.", "yo", "chars") == ["Mo ní 25."]


def test_espeak_makes_no_liaison_in_french_91():
    assert sounds(reader("fr"), "91").endswith("vɛ̃ɔ̃z")


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-gb", "On 12/03/2025.", ["On the twelfth of March, twenty twenty-five."]),
        ("en-gb", "Take 101.", ["Take one hundred and one."]),
        (
            "en-us",
            "Meet at 5 p.m. on Oct. 3 at No. 10, etc. and so on.",
            ["Meet at five P-M on October third at number ten, et cetera and so on."],
        ),
        ("en-us", "On Baker St. He left.", ["On Baker Street.", "He left."]),
        ("en-us", "I watched Dr. Who.", ["I watched Doctor Who."]),
        ("en-us", "I saw my Dr. He was kind.", ["I saw my Doctor.", "He was kind."]),
        ("en-us", "Mr.\u00a0Smith is here.", ["Mister Smith is here."]),
        ("en-us", "Great ★ food?Yes, 10/10.", ["Great food? Yes, ten out of ten."]),
        ("en-us", "Meet at 14:30h.", ["Meet at fourteen thirty."]),
        ("en-us", "1 kg or 1.0 kg", ["one kilogram or one point zero kilograms"]),
        ("en-us", "978-3-16-14-0", ["nine seven eight, three, one six, one four, zero"]),
        ("it", "1 ora, 1/2 ora, 1 casa, 1 zaino", ["un'ora, mezz'ora, una casa, uno zaino"]),
        ("en-us", "He paused—then left.", ["He paused, then left."]),
        ("en-us", "Please **open** the door. 😀👍🏽", ["Please open the door.", ""]),
        ("en-us", "<p>Hello.</p><script>x()\n\ny()</script>A &amp; B", ["Hello.", "A and B"]),
        ("en-us", "See [this](a.md), 2*3*4 a_b_c", ["See this, two times three times four a_b_c"]),
        ("en-us", "12" * 50, [" ".join(["one two"] * 50)]),
        (
            "de",
            "Sie kommt am 14. oder 15. zu uns.",
            ["Sie kommt am vierzehnten oder fünfzehnten zu uns."],
        ),
        ("de", "Es kostet z.B. €5,50. Gut.", ["Es kostet zum Beispiel fünf Euro fünfzig.", "Gut."]),
        ("pl", "Dziś jest -5 stopni.", ["Dziś jest minus pięć stopni."]),
        ("fr", "Le 2e coûte 3 $.", ["Le deuxième coûte trois dollars."]),
        ("ru", "Там 20\u00a0000 человек.", ["Там 20000 человек."]),
        ("hi", "आज बारिश है। हम घर पर हैं। चाय गरम है।", ["आज बारिश है.", "हम घर पर हैं.", "चाय गरम है."]),
        ("ar", "كيف حالك؟ أنا بخير", ["كيف حالك?", "أنا بخير"]),
    ],
)
def test_sentences_and_their_words(language, text, expected):
    assert spoken(text, language) == expected


def test_cases_that_look_alike():
    lines = Path(__file__).with_name("more_cases.txt").read_text(encoding="utf-8").splitlines()
    wrong = [
        (said, expected)
        for language, text, expected in (line.split("|") for line in lines[1:])
        if (said := "/".join(spoken(text, language, {"zh": "mandarin"}.get(language, "espeak"))))
        != expected
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("language", "text", "rises"),
    [
        ("en-us", "Did you see Anna, who was here?", True),
        ("en-us", "Where are you going, John?", False),
        ("en-us", "If it rains, what will you do?", False),
        ("de", "„Wohnst du hier?“", True),
        ("de", "Weißt du, wo er ist?", True),
        ("de", "Woher kommst du?", False),
        ("nl", "Hoef je niet te werken?", True),
    ],
)
def test_only_a_yes_or_no_question_rises(language, text, rises):
    assert question_rise(reader(language).phonemize(text)).any() == rises


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [("es", "2º", "segundo"), ("ru", "№", "номер"), ("de", "½", "ein halb")],
)
def test_espeak_still_gets_the_signs_that_it_knows(language, text, words):
    assert sounds(reader(language), text) == sounds(reader(language), words)


def test_the_users_words_keep_their_times_and_the_dictionary_wins():
    phonemizer = reader("en-us", "espeak", DictionaryEntry("1984", "bʊk", "en-us"))
    [segment] = split_text("Mr. Li paid $12.50 for 1984.")
    sentence = phonemizer.phonemize(segment.text)
    said = {
        word.text: "".join(sentence.symbols[index] for index in word.phonemes)
        for word in written_words(sentence, segment.markup)
    }
    assert list(said) == segment.text.split()
    assert (said["Mr."], said["1984."]) == ("mˈɪstɚ", "bʊk")
    assert re.fullmatch("twˈɛlv.*sˈɛnts", said["$12.50"])
    assert "." not in sentence.symbols[:-1]


def test_a_date_and_a_footnote_keep_their_written_words():
    [segment] = split_text("Am 3.10.1990 um 18:00 Uhr kam er.[2]", "de")
    sentence = reader("de").phonemize(segment.text)
    said = {
        word.text: "".join(sentence.symbols[index] for index in word.phonemes)
        for word in written_words(sentence, segment.markup)
    }
    assert list(said) == segment.text.split()
    assert re.fullmatch("dr.*ɔkt.*ntsɪ..", said["3.10.1990"])
    assert said["18:00"].startswith("ˈaxts")
    assert "tsv" not in said["er.[2]"]


def test_a_word_in_another_script_is_named_or_skipped():
    with pytest.raises(UserError, match="'你好' is in a script"):
        reader().phonemize("Hello 你好")
    skipping = Phonemizer(DataConfig(frontend="espeak", language="en-us"), skip_unknown=True)
    assert sounds(skipping, "Hello 你好") == sounds(skipping, "Hello")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("汤 烫", "t1 ang1 t4 ang4"),
        ("请慢一点儿。", "q3 ing3 m4 an4 i4 d3 ian3 rr3 ."),
        ("下雨了，好吗？", "x4 ia4 v3 l5 e5 , h3 ao3 m5 a5 ?"),
        ("你好，不是，女儿", "n2 i2 h3 ao3 , b2 u2 sh4 iii4 , n3 v3 er2"),
        ("很长的银行", "h3 en3 ch2 ang2 d5 e5 in2 h2 ang2"),
        ("2个，第1", "l3 iang3 g4 e4 , d4 i4 i1"),
        ("[[chong2 qing4]]人", "ch2 ong2 q4 ing4 r2 en2"),
    ],
)
def test_mandarin(text, expected):
    phonemes = reader("zh-CN", "mandarin").phonemize(text).phonemes
    assert " ".join(f"{x.symbol}{x.tone or ''}" for x in phonemes) == expected


def test_mandarin_numbers():
    said = spoken("2024年，3.5%，-105，¥20，7:05", "zh", "mandarin")
    assert said == ["二零二四年，百分之三点五，负一百零五，二十元，七点零五分"]
    said = spoken("1990-1995年，10%-20%", "zh", "mandarin")
    assert said == ["一九九零到一九九五年，百分之十到百分之二十"]


PIECES = [
    *"0123456789.,:/-–—$€%½²#@&<>*_[]\n '\"IVX儿一😀\u0663",
    "Mr.",
    "km",
    "th",
    "May ",
    "<p>",
    "pm",
    "www.",
]
READERS = [("en-us", "espeak"), ("de", "espeak"), ("fr", "chars"), ("zh", "mandarin")]


@pytest.mark.parametrize(("language", "frontend"), READERS)
@given(pieces=st.lists(st.sampled_from(PIECES) | st.text(max_size=2), min_size=5, max_size=40))
def test_any_text_gives_a_result_or_a_user_error(language, frontend, pieces):
    with contextlib.suppress(UserError):
        for segment in split_text("".join(pieces), language):
            if isinstance(segment, TextSegment):
                sentence = reader(language, frontend).phonemize(segment.text)
                assert all(0 <= a < b <= len(segment.text) for *_, (a, b) in sentence.phonemes)


NUMBER_PIECES = [
    *"0123456789" * 3,
    *"    ...,,::://--–$€£%½²#@&<>*+=^x()[]'°hsmkMT",
    *"12 00 05 1999 000 1/2 12:30 1,000 km th May pm Uhr Mio. de er º zł IV Jan. on tel".split(),  # noqa: SIM905
]
TABLES = sorted(path.stem for path in FOLDER.glob("??.toml"))


@pytest.mark.parametrize("frontend", ["espeak", "chars"])
@pytest.mark.parametrize("language", [*TABLES, "en-gb", "pt-br", "fi", "tr", "yo", "xx"])
def test_no_digit_is_dropped_silently(language, frontend):
    """If a digit were dropped, another digit in its place would give the same reading."""
    rng, normalize = random.Random(language + frontend), Normalizer(frontend, skip_unknown=True)
    for _ in range(200):
        text = " ".join("".join(rng.choices(NUMBER_PIECES, k=rng.randint(2, 9))).split())
        with collect_skipped() as skipped:
            said = normalize(text, language, {}).text
        assert "None" not in said
        for digit in re.finditer("[0-9]", text) if not skipped else ():
            other = rng.choice("0123456789".replace(digit[0], ""))
            changed = text[: digit.start()] + other + text[digit.end() :]
            assert normalize(changed, language, {}).text != said, (text, changed)


@pytest.mark.parametrize(
    "unit", ["It cost **$5** in 1984. ", "Plain words here. ", "[*1,", "a.", "- a\n"]
)
def test_the_time_grows_in_line_with_the_text(unit):
    def seconds(count):
        started = time.process_time()
        spoken(unit * (count // len(unit)))
        return time.process_time() - started

    assert seconds(40_000) < 12 * seconds(10_000) + 0.1  # a quadratic time would be 16 times
