"""Finding a yes/no question and the phonemes that rise in it."""

import re

import numpy as np
from numpy.typing import NDArray

from sifivits.text.frontends.base import Sentence
from sifivits.text.frontends.espeak import VOWELS
from sifivits.text.languages import base_language
from sifivits.text.sentences import CLOSING_MARKS

MIN_QUESTIONS = 30  # in the training clips. With this many, the voice's own intonation is kept
MIN_RISE_SYMBOLS, MAX_RISE_SYMBOLS = 4, 10
# A question that starts with one of these words falls like a statement. A language without a list
# gets no rise, because its two kinds of question cannot be told apart.
QUESTION_WORDS = {
    "en": "what|who|whom|whose|which|where|when|why|how",
    "de": "was|we[rmn]|wessen|welche\\w?|wo(?:her|hin|mit|von|zu|für|bei|durch|r[aiuü]\\w+)?|wann"
    "|warum|wie(?:so|viel\\w*)?|weshalb",
    "nl": "wat|wie|welke?|waar(?:om|[hmvt][aeo]\\w+|op|in)?|wanneer|hoe(?:veel|zo|lang)?",
    "fr": "que?|qui|quoi|quel\\w*|où|quand|pourquoi|comment|combien",
    "es": "qué|quién\\w*|cuál\\w*|a?dónde|cuándo|cómo|cuánt\\w+",
    "it": "che|chi|cosa|qual\\w?|dove|quando|perché|come|quant\\w",
    "pt": "que|quem|qual|quais|onde|quando|como|quant\\w+",
    "pl": "co|kto|któr\\w+|gdzie|kiedy|dlaczego|czemu|jak\\w*|ile|skąd|dokąd",
    "ru": "что|кто|как\\w*|где|когда|почему|зачем|сколько|куда|откуда",
}
# Conjunctions and prepositions, which may come before the question word.
_SMALL_WORDS = (
    "and|but|so|then|to|for|in|at|of|with|by|on|from|since|und|aber|mit|von|an|auf|aus|bei|für|um"
    "|seit|zu|en|maar|met|van|voor|op|et|mais|à|de|avec|pour|dans|depuis|y|por|para|con|desde|hasta"
    "|a|o|e|ma|di|da|per|com|em|i|z|w|na|do|od|и|а|в|с|у|о|на"
)
_ENGLISH_AUXILIARY = (
    r"(?i)\W*(?:is|are|was|were|do|does|did|ha(?:ve|s|d)|can|[cw]ould|will|shall)(?:n.t)?\b"
)


def is_question(text: str) -> bool:
    return bool(re.search(rf"[?？؟][!? {CLOSING_MARKS}」]{{0,5}}$", text))


def _has_question_word(text: str, code: str) -> bool:
    """Whether the main clause starts with a word such as "where"."""
    if code == "en" and re.match(_ENGLISH_AUXILIARY, text):
        return False
    # These languages put a comma before every indirect question.
    start = r"^(?:\W*\w+,)?" if code in ("de", "pl", "ru") else r"(?:^|[,:;—])"
    word = rf"(?i:(?:(?:{_SMALL_WORDS}) |d['’])?(?:{QUESTION_WORDS[code]}))\b"
    return bool(re.search(rf"{start}\W{{0,4}}{word}", text))


def question_rise(sentence: Sentence) -> NDArray[np.bool_]:
    """Return a mask of the phonemes that rise, from the last stressed syllable to the end."""
    symbols, code = sentence.symbols, base_language(sentence.language)
    can_rise = code in QUESTION_WORDS and is_question(sentence.text)
    vowels = [index for index, symbol in enumerate(symbols) if symbol[0].lower() in VOWELS]
    if not can_rise or _has_question_word(sentence.text, code) or not vowels:
        return np.zeros(len(symbols), bool)
    end = vowels[-1]
    stress = max((at for at, symbol in enumerate(symbols) if symbol == "ˈ"), default=len(symbols))
    start = np.clip(stress, end - MAX_RISE_SYMBOLS, end - MIN_RISE_SYMBOLS)
    return np.arange(len(symbols)) >= start
