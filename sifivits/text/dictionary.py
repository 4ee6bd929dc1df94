"""Reading a pronunciation dictionary. A line is `word|phonemes`, optionally with `|language`."""

import logging
import re
from pathlib import Path

from sifivits.config.schema import DataConfig
from sifivits.text.frontends.base import normalize_whitespace
from sifivits.text.languages import CODE, language_of
from sifivits.text.lexicon import DictionaryEntry, lookup_key
from sifivits.text.phonemizer import Phonemizer
from sifivits.utils.delimiters import detect_delimiter, split_cells
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_text

log = logging.getLogger(__name__)

HEADINGS = {"phonemes", "pronunciation", "phonetic", "transcription", "ipa", "reading", "読み"}
HEADINGS |= {"respelling"}


def read_dictionary(path: Path, data: DataConfig) -> list[DictionaryEntry]:
    """Read the entries. One error lists all the bad lines."""
    phonemizer, problems = Phonemizer(data), []
    entries: dict[tuple[str, str], DictionaryEntry] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        cells = _cells(line.strip())
        comment = line.lstrip().startswith(("#", ";;;", "```"))
        if not cells or comment or (not entries and HEADINGS & {c.lower() for c in cells[1:]}):
            continue
        if not entries and cells[0].lower() in HEADINGS and "word" in map(str.lower, cells[1:]):
            raise UserError(f"{path}:{number}: the words are not in the first column. Move them.")
        if not entries and len(cells) == 1 and re.search(r"[|\t,;]\s*$", line) and " " in cells[0]:
            log.info("%s:%d: %r is read as a title.", path, number, cells[0][:80])
            continue
        try:
            entry = _entry(cells, phonemizer)
            phonemizer.frontend(entry.language).parse_pronunciation(entry.phonemes)
            first = entries.setdefault((lookup_key(entry.word), entry.language), entry)
            if first.phonemes != entry.phonemes:
                raise UserError(f"{entry.word} is already given as {first.phonemes}; keep only one")
        except UserError as error:
            problems.append(f"\n{path}:{number}: {str(error).rstrip('.')}.")
    if problems:
        raise UserError(some_of(problems, limit=20).replace(", \n", "\n").lstrip())
    if not entries:
        log.warning("%s has no entries.", path)
    return list(entries.values())


def extend_dictionary(
    entries: list[DictionaryEntry], path: Path | None, data: DataConfig
) -> list[DictionaryEntry]:
    """Add the entries of a file. They replace existing entries for the same word and language."""
    added = read_dictionary(path, data) if path else []
    by_word = {(lookup_key(entry.word), entry.language): entry for entry in entries + added}
    return list(by_word.values())


def _cells(line: str) -> list[str]:
    """Split a line at its delimiter. If it has none, split it at the first space."""
    if (delimiter := detect_delimiter([line])) is None:
        return re.split(r":?\s+", line, maxsplit=1) if line else []
    cells = split_cells(line, delimiter) or line.split(delimiter)
    while cells and not cells[-1].strip():
        cells.pop()
    return [normalize_whitespace(cell) for cell in cells]


def _entry(cells: list[str], phonemizer: Phonemizer) -> DictionaryEntry:
    word, phonemes, *rest = [*cells, ""] if len(cells) == 1 else cells
    # IPA often comes between slashes or brackets.
    if wrapped := re.fullmatch(r"\[\[(.*)\]\]|/(.*)/", phonemes):
        phonemes = wrapped[1] or wrapped[2] or ""
    if not word or not phonemes.strip() or len(rest) > 1 or (rest and not CODE.fullmatch(rest[0])):
        raise UserError("this is not `word|phonemes` or `word|phonemes|language`")
    language = language_of(rest[0] if rest else None, phonemizer.data.language)
    if not wrapped and phonemes.islower() and phonemizer.frontend(language).is_spelling(phonemes):
        phonemes = phonemes.capitalize()  # in a stored entry, the capital marks a respelling
    return DictionaryEntry(word, normalize_whitespace(phonemes), language)
