"""The clips of a list, made ready for one voice."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sifivits.config.schema import ListFormat
from sifivits.data_utils.lists.filelist import read_filelist
from sifivits.data_utils.lists.locating import NOT_FOUND, find_audio
from sifivits.data_utils.lists.rows import Row, Skipped
from sifivits.data_utils.recording import Recording, UnusableAudioError, analyse
from sifivits.data_utils.report import log_skipped
from sifivits.data_utils.transcripts import text_to_read
from sifivits.inference.loading import Trained
from sifivits.text.reading import UnspeakableError, VoiceReader
from sifivits.text.sounds import UnreadableError
from sifivits.text.symbols import Piece
from sifivits.utils.errors import UserError, some_of


class Case(NamedTuple):
    row: Row  # with the voice's own name for its speaker
    pieces: list[Piece]
    recording: Recording


def read_cases(
    trained: Trained, filelist: Path, list_format: ListFormat, speaker: str | None
) -> tuple[list[Case], list[Skipped]]:
    """With a `speaker`, that one says every row."""
    config, known = trained.synthesizer.config, trained.speakers
    listing = read_filelist(filelist, list_format)
    rows, skipped = listing.rows, listing.skipped
    speaker = speaker and unicodedata.normalize("NFC", speaker)
    if speaker is None and len(known) == len({row.speaker for row in rows}) == 1:
        speaker = known[0]
    if speaker not in known and (speaker is not None or not listing.has_speakers):
        raise UserError(f"Give --speaker one of this voice's speakers: {some_of(known)}.")

    device = str(trained.synthesizer.device)
    reader, cases = VoiceReader.of(config, trained.symbols, trained.dictionary, device), []
    for row in (replace(row, speaker=speaker or row.speaker) for row in rows):
        if row.speaker not in known:
            skipped.append(Skipped(row, f"is by {row.speaker}, whom this voice lacks"))
        elif (path := find_audio(row.path, row.filelist)) is None:
            skipped.append(Skipped(row, NOT_FOUND))
        else:
            language = row.language if config.model.languages else None
            try:
                pieces = reader.pieces(text_to_read(row, config.data), language)
                cases.append(Case(row, pieces, analyse(path, config)))
            except (UnspeakableError, UnreadableError) as error:
                skipped.append(Skipped(row, f"cannot be spoken ({str(error).rstrip('.')})"))
            except UnusableAudioError as error:
                skipped.append(Skipped(row, str(error)))
    log_skipped(skipped)
    if not cases:
        raise UserError(f"{filelist}: no clip can be used. Mend the rows that are named above.")
    return cases, skipped
