"""Writing audio files."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
from numpy.typing import NDArray

from sifivits.audio.compression import SOFTWARE, Encoder, has_own_tag
from sifivits.utils.errors import UserError
from sifivits.utils.files import atomic_write

Wave = NDArray[np.floating]

LOSSLESS, LOSSY = (".wav", ".flac"), (".mp3", ".opus", ".m4a")
SUFFIXES = (*LOSSLESS, *LOSSY)
MAX_WAV_SAMPLES = 2**31 - 256  # a WAV header stores sizes in 32 bits, so a longer file is RF64
WAV_HEADER_BYTES, COPIED_BYTES = 44, 2**22


def write_audio(path: Path, wave: Wave, sample_rate: int) -> None:
    write_chunks(path, [wave], sample_rate)


def write_chunks(path: Path, waves: Iterable[Wave], sample_rate: int) -> None:
    """The extension chooses the format. The file appears only when it is complete."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path}: the name must end in .wav, .flac, .mp3, .opus or .m4a.")
    container = path.suffix.lower()[1:]
    with atomic_write(path) as file:
        if file.seekable():
            _encode_any_length(waves, file, sample_rate, container)
        else:  # the header is written last, which needs a seekable file
            with tempfile.TemporaryFile() as spool:
                _encode_any_length(waves, spool, sample_rate, container)
                spool.seek(0)
                shutil.copyfileobj(spool, file)


def write_recording(path: Path, wave: Wave, sample_rate: int) -> None:
    """Write a FLAC file without our tag, so that no command takes it for an earlier output."""
    encoded = io.BytesIO()
    soundfile.write(encoded, wave, sample_rate, "PCM_16", format="flac")
    with atomic_write(path) as file:
        file.write(encoded.getbuffer())


def is_own_audio(path: Path) -> bool:
    """Whether `write_chunks` wrote this file."""
    if path.suffix.lower() in LOSSY:
        return has_own_tag(path)
    try:
        with soundfile.SoundFile(path) as file:
            return file.software.startswith(SOFTWARE)
    except soundfile.LibsndfileError:
        return False


def encode_audio(wave: Wave, sample_rate: int, container: str = "wav") -> bytes:
    encoded = io.BytesIO()
    _encode([wave], encoded, sample_rate, container)
    return encoded.getvalue()


def encode_raw(wave: Wave, sample_rate: int) -> bytes:
    """Encode as signed 16-bit little-endian samples, the same as in a WAV file."""
    encoded = io.BytesIO()
    soundfile.write(encoded, wave, sample_rate, "PCM_16", "LITTLE", "RAW")
    return encoded.getvalue()


def _encode_any_length(waves: Iterable[Wave], file: IO[bytes], rate: int, container: str) -> None:
    if f".{container}" in LOSSY:
        with contextlib.closing(Encoder(file, container, rate)) as encoder:
            for wave in waves:
                encoder.write(wave)
        return
    samples = _encode(waves, file, rate, container)
    if container != "wav" or samples <= MAX_WAV_SAMPLES:
        return
    # The length is known only now. Short files stay plain WAV, because more programs read that.
    with tempfile.TemporaryFile() as pcm:
        file.seek(WAV_HEADER_BYTES)
        shutil.copyfileobj(file, pcm)
        pcm.truncate(2 * samples)
        pcm.seek(0)
        file.truncate(file.seek(0))
        blocks = iter(lambda: pcm.read(COPIED_BYTES), b"")
        _encode((np.frombuffer(block, "<i2") for block in blocks), file, rate, "rf64")


def _encode(
    waves: Iterable[NDArray[np.number]], file: IO[bytes], sample_rate: int, container: str
) -> int:
    checked, samples = _ErrorKeepingFile(file), 0
    with soundfile.SoundFile(checked, "w", sample_rate, 1, "PCM_16", format=container) as encoder:
        if container == "flac":
            encoder.software = SOFTWARE
        for wave in waves:
            encoder.write(wave)
            samples += len(wave)
            checked.check()
        if container != "flac":  # after the samples, because simple readers expect them at byte 44
            encoder.software = SOFTWARE
    checked.check()
    return samples


class _ErrorKeepingFile:
    """Stores a write error, such as a full disk, which libsndfile's callbacks would lose."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.tell = file, file.tell
        self._errors: list[BaseException] = []

    def write(self, content: bytes) -> int:
        self._attempt(lambda: self._file.write(content))
        return len(content)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        self._attempt(lambda: self._file.seek(offset, whence))

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def _attempt(self, action: Callable[[], int]) -> None:
        try:
            action()
        except (OSError, KeyboardInterrupt, SystemExit) as error:
            self._errors.append(error)
