"""Writing audio."""

import io
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from sifivits.utils.errors import UserError
from sifivits.utils.files import atomic_write


def write_audio(path: Path, wave: NDArray[np.floating], sample_rate: int) -> None:
    """Write 16-bit WAV or FLAC, by the extension."""
    if path.suffix.lower() not in (".wav", ".flac"):
        raise UserError(f"{path}: the name must end in .wav or .flac.")
    # Through memory, as libsndfile's callbacks would swallow the error of a full disk.
    with atomic_write(path) as file:
        file.write(encode_audio(wave, sample_rate, path.suffix[1:]))


def encode_audio(wave: NDArray[np.floating], sample_rate: int, container: str = "wav") -> bytes:
    encoded = io.BytesIO()
    soundfile.write(encoded, wave, sample_rate, "PCM_16", format=container)
    return encoded.getvalue()
