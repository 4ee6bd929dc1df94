"""The JSON file with which Piper's runtime can speak a voice of ours."""

import logging
import unicodedata
from collections.abc import Sequence
from typing import Any

from sifivits.config.schema import SPEAKING_NOISE, DataConfig
from sifivits.piper.files import MARKS, Audio, Description, Espeak, Inference
from sifivits.utils.errors import some_of

log = logging.getLogger(__name__)

# Piper refuses a type that it does not know, which is better than misreading the text.
OWN_TYPE = "sifivits"


def describe(
    reading: DataConfig, symbols: Sequence[str], speakers: Sequence[str], *, rate: int, hop: int
) -> dict[str, Any]:
    ids = {symbol: [index] for index, symbol in enumerate(symbols)}
    kind = "espeak" if reading.frontend == "espeak" else "text"
    if obstacle := _obstacle(reading, symbols):
        log.warning("Only sifivits can speak this voice, and `piper` cannot: %s.", obstacle)
        kind = OWN_TYPE
    elif taken := [mark for mark in MARKS if mark in ids]:
        log.warning("`piper` will misread %s, which it keeps for itself.", some_of(taken))
    if reading.frontend == "chars":  # Piper does not fold case
        ids = {s.upper(): found for s, found in ids.items() if len(s.upper()) == 1} | ids
    marks = {mark: ids.pop(symbol) for mark, symbol in MARKS.items()}
    return Description(
        num_symbols=len(symbols),
        num_speakers=len(speakers),
        audio=Audio(sample_rate=rate),
        espeak=Espeak(voice=reading.language),
        phoneme_id_map=marks | {symbol: ids[symbol] for symbol in ids if symbol not in marks},
        phoneme_type=kind,
        inference=Inference(noise_scale=SPEAKING_NOISE, noise_w=SPEAKING_NOISE),
        speaker_id_map={name: i for i, name in enumerate(speakers) if len(speakers) > 1},
        hop_length=hop,
    ).model_dump(exclude_none=True)


def _obstacle(reading: DataConfig, symbols: Sequence[str]) -> str | None:
    """Piper reads through espeak, or one decomposed code point at a time."""
    if reading.frontend == "phonemes" and reading.phoneme_style != "ipa":
        return "it has no front end for phonemes between spaces"
    composed = [each for each in symbols if not unicodedata.is_normalized("NFD", each)]
    if composed and reading.frontend == "chars":  # our other front ends decompose as Piper does
        return f"it would take apart letters like {some_of(composed, limit=3)}"
    return None
