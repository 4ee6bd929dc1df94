"""Reading a script, and finding its sentences among the words that an ASR model heard."""

import html
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from sifivits.curation.letters import Letters, letters_of, longest_gap
from sifivits.text.segments import TextSegment, split_text
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_text

MAX_ERROR = 0.35  # the share of a sentence's letters that may be misheard
MAX_GAP = 7  # letters; with more, the reader has skipped or added a word
GRAM, INDEXED_LETTERS, MAX_SENTENCES_OF_A_GRAM = 6, 30, 8
MIN_LETTERS_ANYWHERE = 15  # a shorter sentence is accepted only where the script expects it
MAX_FALSE_START = 10  # words
MIN_WORD_LETTERS = 3  # an ASR model often drops or adds a shorter word
RETAKE_ALLOWANCE = 0.05  # a later take wins, unless its error is higher by more than this
SENTENCE_ENDS = ".!?。！？।؟"

_CLOCK = r"[0-9]{1,3}:[0-9:]{2,5}(?:[,.][0-9]+)?"
# The times of a cue, with the number that stands before them.
_CUE_TIMES = re.compile(
    rf"(?m)(?:^[ \t]*[0-9]+[ \t]*\n\s*)?^[ \t]*{_CLOCK}[ \t]*-+ ?>[ \t]*{_CLOCK}.*$"
)
# In VTT, a header, a comment, or the name of a cue.
_VTT_BLOCK = re.compile(
    r"(?m)^(?:WEBVTT|NOTE|STYLE|REGION)\b.*(?:\n(?!.*-->).+)*|(?<=\n\n)(?!.*-->).+(?=\n.*-->)"
)
_CUE_MARKUP = re.compile(
    r"<rt\b[^<>\n]*>[^<>\n]*|</?[\w.:-]+( [^<>\n]*)?>|\{\\[^{}]*\}|\[[^\[\]\n]*\]|♪"
)
_NEW_SPEAKER = re.compile(r"^(?:-(?![0-9])|>>)? *(?:[A-Z]{2,}(?: [A-Z0-9]+)?: )?")
# The number or the file name that starts each line of a prompt sheet.
_LINE_LABEL = re.compile(r"\s*(?:[^\s|]*[0-9][^\s|]* *[\t|]|[0-9]+[.):]?\s)")
# One mistake loses a whole sentence, so a long one is split at a comma, or else at a space.
_PART = re.compile(r".{1,240}\Z|.{60,239}[,;:，、]|.{60,239} |.{240}")


class SentenceMatch(NamedTuple):
    sentence: int
    start: int  # indices of the ASR words; the end is exclusive
    end: int
    error: float


def read_script(path: Path) -> str:
    text = read_text(path)
    is_subtitles = bool(_CUE_TIMES.search(text))
    lines = _lines_of_subtitles(text) if is_subtitles else [*filter(str.strip, text.splitlines())]
    labels = {label[0] for line in lines if (label := _LINE_LABEL.match(line))}
    if not is_subtitles and len(labels) > max(2, 0.8 * len(lines) - 1):
        text = "\n\n".join(
            line[x.end() :] if (x := _LINE_LABEL.match(line)) else line for line in lines
        )
    elif 5 * sum(map("".join(lines).count, SENTENCE_ENDS)) < len(lines):
        text = "\n\n".join(lines)  # without punctuation, only the lines show the sentences
    elif is_subtitles:
        text = " ".join(lines)
    if not re.search(r"\w", text):
        raise UserError(f"{path} has no words. Give the script that was read, or leave out --text.")
    return text


def _lines_of_subtitles(text: str) -> list[str]:
    """Remove what is not speech, so that a cue in an unusual form is not lost."""
    text = _VTT_BLOCK.sub("", text) if text.lstrip().startswith("WEBVTT") else text
    cues = [_lines_of_cue(cue) for cue in _CUE_TIMES.split(text)]
    # In rolling captions, a cue starts with the last line of the cue before, and then adds one.
    pairs = list(itertools.pairwise(filter(None, cues)))
    is_rolling = any(len(later) > 1 and later[0] == earlier[-1] for earlier, later in pairs)
    lines = [line for cue in cues for line in cue]
    return [line for line, _ in itertools.groupby(lines)] if is_rolling else lines


def _lines_of_cue(cue: str) -> list[str]:
    lines = html.unescape(_CUE_MARKUP.sub("", cue)).splitlines()
    return [" ".join(spoken.split()) for x in lines if (spoken := _NEW_SPEAKER.sub("", x.strip()))]


class Script:
    def __init__(self, text: str, language: str) -> None:
        segments = (x.text for x in split_text(text, language) if isinstance(x, TextSegment))
        parts = (part.strip() for sentence in segments for part in _PART.findall(sentence))
        pairs = [(part, letters_of(part, language)) for part in parts]
        self.sentences = [sentence for sentence, spoken in pairs if spoken.letters]
        self.spoken: list[Letters] = [spoken for _, spoken in pairs if spoken.letters]
        self._by_gram = defaultdict(list)
        for index, (letters, _) in enumerate(self.spoken):
            for gram in _grams(letters) if len(letters) >= MIN_LETTERS_ANYWHERE else ():
                self._by_gram[gram].append(index)

    def find(self, asr_words: Sequence[str]) -> list[SentenceMatch]:
        """Find one take of each sentence, in the order of the recording.

        Args:
            asr_words: The letters of each word of the hypothesis.
        """
        takes, position, expected = dict[int, SentenceMatch](), 0, 0
        while position < len(asr_words):
            if (match := self._best_at(asr_words, position, expected)) is None:
                position += 1
                continue
            match = self._without_false_start(asr_words, match)
            earlier = takes.get(match.sentence)
            is_better = earlier is None or match.error <= earlier.error + RETAKE_ALLOWANCE
            hypothesis = "".join(asr_words[match.start : match.end])
            if (
                is_better
                and longest_gap(self.spoken[match.sentence].letters, hypothesis) <= MAX_GAP
            ):
                takes[match.sentence] = match
            position, expected = match.end, match.sentence + 1
        return sorted(takes.values(), key=lambda match: match.start)

    def split_point(self, sentence: int, before: str, after: str) -> int | None:
        """Where the written sentence divides, if the reader paused between `before` and `after`."""
        (letters, origins), text = self.spoken[sentence], self.sentences[sentence]
        for block in Levenshtein.opcodes(letters, before + after).as_matching_blocks():
            if block.b < len(before) < block.b + block.size:
                index = block.a + len(before) - block.b
                end, start = origins[index - 1][1], origins[index][0]
                if gap := re.search(r"[\s—，、]", text[end:start]):
                    return end + gap.end()
        return None

    def missing_word(self, sentence: int, hypothesis: str) -> str | None:
        """A word of the sentence for which nothing at all was heard."""
        (letters, origins), text = self.spoken[sentence], self.sentences[sentence]
        distance = Levenshtein.distance(letters, hypothesis)
        for word in re.finditer(r"\w+", text) if distance else ():
            rest = "".join(
                letter
                for letter, (at, _) in zip(letters, origins, strict=True)
                if not word.start() <= at < word.end()
            )
            length = len(letters) - len(rest)
            if MIN_WORD_LETTERS <= length <= distance - Levenshtein.distance(rest, hypothesis):
                return word[0]
        return None

    def extra_word(self, sentence: int, asr_words: Sequence[str]) -> str | None:
        """A heard word that stands for nothing in the sentence."""
        letters = self.spoken[sentence].letters
        distance = Levenshtein.distance(letters, "".join(asr_words))
        for index, word in enumerate(asr_words) if distance else ():
            rest = "".join([*asr_words[:index], *asr_words[index + 1 :]])
            if MIN_WORD_LETTERS <= len(word) <= distance - Levenshtein.distance(letters, rest):
                return word
        return None

    def _best_at(self, asr_words: Sequence[str], start: int, expected: int) -> SentenceMatch | None:
        nearby = [i for i in (expected, expected + 1, expected - 1) if 0 <= i < len(self.spoken)]
        grams = _grams("".join(asr_words[start : start + INDEXED_LETTERS]))
        found = (self._by_gram.get(gram, ()) for gram in grams)
        elsewhere = {i for some in found if len(some) <= MAX_SENTENCES_OF_A_GRAM for i in some}
        # Of two equal sentences, the expected one wins, because it comes first.
        matches = [self._match(asr_words, start, index) for index in [*nearby, *sorted(elsewhere)]]
        best = min(matches, key=lambda match: match.error, default=None)
        return best if best and best.error <= MAX_ERROR else None

    def _without_false_start(self, asr_words: Sequence[str], match: SentenceMatch) -> SentenceMatch:
        starts = range(match.start, min(match.start + MAX_FALSE_START, match.end))
        return min(
            (self._match(asr_words, i, match.sentence) for i in starts), key=lambda x: x.error
        )

    def _match(self, asr_words: Sequence[str], start: int, sentence: int) -> SentenceMatch:
        """The end at which the heard words are closest to the sentence."""
        letters, hypothesis = self.spoken[sentence].letters, ""
        best, slack = SentenceMatch(sentence, start, start + 1, 1.0), MAX_ERROR * len(letters)
        for end in range(start + 1, len(asr_words) + 1):
            if len(hypothesis := hypothesis + asr_words[end - 1]) > len(letters) + slack:
                break
            if len(hypothesis) >= len(letters) - slack and asr_words[end - 1]:
                error = Levenshtein.distance(letters, hypothesis) / len(letters)
                best = SentenceMatch(sentence, start, end, error) if error <= best.error else best
        return best


def _grams(letters: str) -> Iterator[str]:
    start = letters[:INDEXED_LETTERS]
    return (start[at : at + GRAM] for at in range(len(start) - GRAM + 1))
