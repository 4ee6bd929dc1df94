"""The rules for Mandarin: numbers become Han characters."""

import re

from sifivits.text.normalization import numbers
from sifivits.text.normalization.locales import Locale
from sifivits.text.normalization.rules import Match, Rules, after, before

RULES = Rules()
NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,16})(?:\.\d{1,30})?"
MEASURE_WORDS = "个只条本位张件种次天年岁块元周辆杯点把台双份名家分小米斤公千万亿"
CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
UNITS = {
    "km": "公里",
    "kg": "公斤",
    "cm": "厘米",
    "m": "米",
    "g": "克",
    "℃": "摄氏度",
    "°C": "摄氏度",
}


def digits(written: str) -> str:
    return "".join("零一二三四五六七八九"[int(digit)] for digit in written if digit.isdecimal())


def amount(written: str) -> str:
    whole, _, fraction = written.replace(",", "").partition(".")
    spoken = numbers.cardinal(whole, "zh").replace(" ", "").replace("〇", "零")
    return re.sub("^二(?=[千万亿])", "两", spoken) + (f"点{digits(fraction)}" if fraction else "")


@RULES.add(r"(?<!\d)(\d{4})([-/.])(0?[1-9]|1[0-2])\2([0-3]?\d)(?!\d)")
def _date(match: Match, _locale: Locale) -> str:
    return f"{digits(match[1])}年{amount(str(int(match[3])))}月{amount(str(int(match[4])))}日"


@RULES.add(r"(?<!\d)(?:\d{4}(?=年(?![前后来]|的历史))|(?:19|20(?!00))\d\d(?=年))")
@RULES.add(r"(?<!\d)(?:19|20)\d\d(?=[-–~～到至]\d{4}年(?![前后]))")
def _year(match: Match, _locale: Locale) -> str:
    return digits(match[0])


@RULES.add(r"(?<!\d)(?:1\d{10}|0\d{2,3}-\d{7,8})(?!\d)")
def _telephone(match: Match, _locale: Locale) -> str:
    return digits(match[0]).replace("一", "幺")


@RULES.add(r"(?<!\d)([012]?\d)[:：]([0-5]\d)(?!\d)")
def _time(match: Match, _locale: Locale) -> str:
    hours, minutes = map(int, match.groups())
    spoken = "两" if hours == 2 else amount(str(hours))
    return f"{spoken}点" + (f"{'零' * (minutes < 10)}{amount(str(minutes))}分" if minutes else "")


@RULES.add(r"(?<!\d)(\d{1,6})/(\d{1,6})(?!\d)")
def _fraction(match: Match, _locale: Locale) -> str:
    return f"{amount(match[2])}分之{amount(match[1])}"


@RULES.add(rf"(?<!\d)([¥￥$€£]?)({NUMBER})(?!\d)( ?[%％]| ?(?:{'|'.join(UNITS)})(?![a-z]))?|\d+")
def _number(match: Match, _locale: Locale) -> str:
    if match[2] is None:
        return digits(match[0])
    suffix = (match[3] or "").strip()
    if suffix in ("%", "％"):
        return f"百分之{amount(match[2])}"
    unit = CURRENCIES.get(match[1]) or UNITS.get(suffix, "")
    is_count = unit or (after(match)[:1] or "-") in MEASURE_WORDS
    is_count = is_count and not after(match).startswith(("年级", "分之"))
    return (
        "两" if match[2] == "2" and is_count and before(match)[-1:] != "第" else amount(match[2])
    ) + unit


@RULES.add(r"[-−–~～](?=\d)")
def _minus_or_range(match: Match, _locale: Locale) -> str:
    if re.search("[A-Za-z]$", before(match)):
        return ""  # as in COVID-19
    return "到" if re.search(r"[\d%％℃]$", before(match)) else "负"
