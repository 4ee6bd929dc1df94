"""From the syllables under the notes to words and phrases, and from given lyrics to syllables."""

import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sifivits.singing.score import Note, ScoreError
from sifivits.text.frontends.base import normalize_whitespace
from sifivits.text.sentences import INLINE
from sifivits.utils.errors import counted, some_of

log = logging.getLogger(__name__)

MIN_REST_SECONDS = 0.12  # a shorter gap between two notes is sung legato
MAX_MELISMA_REST_SECONDS = 0.6  # after a longer rest, notes without lyrics are an interlude
MAX_PHRASE_SECONDS = 12  # a voice learns from sentences, which are seldom longer
MAX_WORD_SECONDS, MAX_WORD_CHARACTERS = 60, 200
NEXT_SYLLABLE = "+"
_CONTROL = re.compile("[\0-\x1f\ufffe\uffff]")  # XML, and so SSML, cannot hold these
_EXTENDER = re.compile(r"[-_~–—ー]+|\+[~*]")
_ELISION = re.compile(r"\s*[‿_~\s]\s*|\u035c|(?<=[^\W\d]{2})\.(?=[^\W\d])")
_TOKEN = re.compile(rf"(?:{INLINE.pattern}|[^\s_-])+-?|[_-]")


@dataclass
class SungWord:
    """A word, or several words that an elision joins on one note."""

    text: str
    syllables: list[list[Note]]  # the notes of each syllable

    @property
    def first(self) -> Note:
        return self.syllables[0][0]

    @property
    def last(self) -> Note:
        return self.syllables[-1][-1]


def with_lyrics(
    notes: Sequence[Note], lyrics: str, count_syllables: Callable[[str], int]
) -> list[Note]:
    """Give each note a syllable. Hyphens override the count of a word, and `_` skips a note."""
    syllables: list[str] = []
    for token in (match[0] for match in _TOKEN.finditer(lyrics)):
        last = next(filter(None, reversed(syllables)), "")
        is_hyphenated = token.endswith("-") or last.endswith("-")
        if token == "_":
            syllables.append("")
        elif not any(map(str.isalnum, token)):
            syllables[-1:] = [syllable + token for syllable in syllables[-1:]]  # also "fi - re"
        else:
            # The words of an elision share a note, so each adds only its later syllables.
            words = [] if is_hyphenated else re.findall("[^~‿]+", token)
            syllables += [token, *[NEXT_SYLLABLE] * sum(count_syllables(x) - 1 for x in words)]
        if len(syllables) > len(notes):
            raise ScoreError(
                f"{notes[-1].place}: the {counted(len(notes), 'note')} end at {token[:40]!r}, but "
                "--lyrics goes on. Shorten the lyrics, or join two words on one note with ~."
            )
    if not any(syllables):
        raise ScoreError("--lyrics has no words. Give some, or leave the option out.")
    if len(syllables) == sum(bool(_cleaned(note.lyric)) for note in notes):
        remaining = iter(syllables)  # these lyrics are another verse, with the score's melismas
        syllables = [next(remaining) if _cleaned(note.lyric) else "" for note in notes]
    if missing := len(notes) - len(syllables):
        log.warning(
            "--lyrics has %s, and the melody has %s. No syllable is left from %s on.",
            *(
                counted(len(syllables), "syllable"),
                counted(len(notes), "note"),
                notes[-missing].place,
            ),
        )
    return [x._replace(lyric=y) for x, y in zip(notes, syllables + [""] * missing, strict=True)]


def sung_words(notes: Sequence[Note]) -> list[SungWord]:
    words, wordless, is_open = list[SungWord](), list[Note](), False
    for note in notes:
        lyric = _cleaned(note.lyric)
        text, has_sound = lyric.strip("-").removeprefix(NEXT_SYLLABLE), any(map(str.isalnum, lyric))
        if words and (
            lyric.startswith(NEXT_SYLLABLE) or (has_sound and (is_open or lyric[0] == "-"))
        ):
            words[-1].text += text
            words[-1].syllables.append([note])
        elif has_sound:
            words.append(SungWord(text, [[note]]))
        elif words and (is_open or note.start - words[-1].last.end <= MAX_MELISMA_REST_SECONDS):
            words[-1].text += text
            words[-1].syllables[-1].append(note)
        else:
            wordless.append(note)
        if has_sound:  # a hyphen after a punctuation mark is a dash
            is_open = bool(re.search(r"[^\s,.;:!?-]-+$", lyric))
    if not words:
        raise ScoreError(
            f"{notes[0].place}: the notes have no lyrics. Give them words with --lyrics, "
            "or choose another part with --part."
        )
    if wordless:
        places = some_of(dict.fromkeys(note.place for note in wordless), limit=5)
        log.warning("Notes without lyrics are not sung in %s.", places)
    for word in words:
        _check_length(word)
    return words


def phrases_of(words: Sequence[SungWord]) -> Iterator[Sequence[SungWord]]:
    """Split the words into the stretches that are sung in one breath."""
    start = 0
    for index, (word, following) in enumerate(itertools.pairwise(words), start=1):
        if following.first.start - word.last.end >= MIN_REST_SECONDS:
            yield words[start:index]
            start = index
        elif following.last.end - words[start].first.start > MAX_PHRASE_SECONDS:
            end = max(range(index, (start + index) // 2, -1), key=lambda x: _closure(words[x - 1]))
            yield words[start:end]
            start = end
    yield words[start:]


def _closure(word: SungWord) -> tuple[bool, float]:
    """A singer breathes at a punctuation mark, or else after a long note."""
    return not word.text[-1].isalnum(), word.last.end - word.last.start


def _cleaned(lyric: str) -> str:
    """An extender becomes an empty lyric, and an elision mark becomes a space."""
    lyric = normalize_whitespace(_CONTROL.sub(" ", lyric))
    return "" if _EXTENDER.fullmatch(lyric) else _ELISION.sub(" ", lyric).strip()


def _check_length(word: SungWord) -> None:
    seconds = word.last.end - word.first.start
    if seconds > MAX_WORD_SECONDS or len(word.text) > MAX_WORD_CHARACTERS:
        raise ScoreError(
            f"{word.first.place}: {word.text[:40]!r} lasts {seconds:.0f} s and has "
            f"{counted(len(word.text), 'character')}. The limits are {MAX_WORD_SECONDS} s and "
            f"{MAX_WORD_CHARACTERS} characters. Spread the lyrics over the notes."
        )
