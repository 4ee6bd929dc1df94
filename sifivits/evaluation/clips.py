"""The clips of a list, made ready for one voice."""

import logging
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sifivits.config.schema import ListFormat
from sifivits.data_utils.filelist import NOT_FOUND, Row, Skipped, find_audio, read_filelist
from sifivits.data_utils.recording import Recording, UnusableAudioError, analyse
from sifivits.inference.loading import Trained
from sifivits.text.frontends import make_frontend
from sifivits.text.reading import UnspeakableError, read_in_pieces
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


class Case(NamedTuple):
    row: Row  # with the voice's own name for its speaker
    pieces: list[list[int]]
    recording: Recording


def read_cases(
    trained: Trained, filelist: Path, list_format: ListFormat, speaker: str | None
) -> tuple[list[Case], list[Skipped]]:
    """With a `speaker`, that one says every row."""
    config, known = trained.synthesizer.config, trained.speakers
    rows, skipped, columns = read_filelist(filelist, list_format)
    speaker = speaker and unicodedata.normalize("NFC", speaker)
    if speaker is None and len(known) == len({row.speaker for row in rows}) == 1:
        speaker = known[0]
    if speaker not in known and (speaker is not None or "speaker" not in columns):
        raise UserError(f"Give --speaker one of this voice's speakers: {some_of(known)}.")

    frontend, cases = make_frontend(config.data), []
    for row in (replace(row, speaker=speaker or row.speaker) for row in rows):
        if row.speaker not in known:
            skipped.append(Skipped(row, f"is by {row.speaker}, whom this voice lacks"))
        elif (path := find_audio(row)) is None:
            skipped.append(Skipped(row, NOT_FOUND))
        else:
            try:
                pieces = read_in_pieces(row.text, frontend, trained.symbols)
                cases.append(Case(row, pieces, analyse(path, config)))
            except UnspeakableError:
                skipped.append(Skipped(row, "has no symbol that this voice knows"))
            except UnusableAudioError as error:
                skipped.append(Skipped(row, str(error)))
    for row, reason in skipped:
        log.warning("%s %s. Skipped.", row, reason)
    if not cases:
        raise UserError(f"{filelist}: no clip can be used. Mend the rows that are named above.")
    return cases, skipped
