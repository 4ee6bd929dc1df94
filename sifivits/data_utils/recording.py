"""One recording, decoded and analysed, and its entry in the cache."""

import hashlib
import logging
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from sifivits.config.schema import AudioConfig, Config
from sifivits.data_utils.f0 import track_f0
from sifivits.utils.files import atomic_write

log = logging.getLogger(__name__)

CACHE_VERSION = 1  # raise it when the same file and settings would give another entry
FULL_SCALE = 32767
SILENT_PEAK = 1e-3  # -60 dB
DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, NotImplementedError)


class UnusableAudioError(Exception):
    """The message reads on from the file's path: "is silent"."""


class Recording(NamedTuple):
    wave: NDArray[np.float32]  # [frames * hop], mono
    f0: NDArray[np.float32]  # [frames], 0 where unvoiced
    seconds: float  # of the file, before it was padded to whole frames
    peak: float  # of the file; above 1 only in a float file, which was scaled down
    clipped: float  # the share of its samples in flat runs at full scale


def cached_recording(path: Path, config: Config, cache: Path) -> tuple[Path, Recording]:
    """The recording and its cache entry, which is made if it is absent or unreadable."""
    try:
        entry = _entry_for(path, config.audio, cache)
    except OSError as error:
        raise UnusableAudioError(f"cannot be read ({error.strerror})") from error
    if entry.exists():
        try:
            recording = read_entry(entry)
        except DAMAGE as error:
            log.warning("%s: its cache entry is damaged (%s), and is rebuilt.", path, error)
        else:
            _check_length(recording.seconds, config)
            return entry, recording
    recording = analyse(path, config)
    # 16 bits halve the cache, and their noise lies below the spectrogram's floor.
    samples = np.round(recording.wave * FULL_SCALE).astype(np.int16)
    with atomic_write(entry) as file:
        np.savez(file, wave=samples, f0=recording.f0, facts=np.array(recording[2:]))
    return entry, recording


def read_entry(entry: Path) -> Recording:
    with entry.open("rb") as file, np.load(file) as stored:
        wave = stored["wave"].astype(np.float32) / FULL_SCALE
        return Recording(wave, stored["f0"], *stored["facts"].tolist())


def _entry_for(path: Path, audio: AudioConfig, cache: Path) -> Path:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    settings = (CACHE_VERSION, audio.sample_rate, audio.hop_length, audio.f0_min, audio.f0_max)
    digest.update(repr(settings).encode())
    key = digest.hexdigest()[:32]
    return cache / "clips" / key[:2] / f"{key}.npz"


def analyse(path: Path, config: Config) -> Recording:
    audio = config.audio
    try:
        with soundfile.SoundFile(path) as file:
            rate = file.samplerate
            _check_length(file.frames / rate, config)  # before an hour of audio fills the memory
            channels = file.read(dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise UnusableAudioError(f"cannot be decoded ({cause}); save it as WAV or FLAC") from error
    seconds = len(channels) / rate
    _check_length(seconds, config)
    if not np.isfinite(channels).all():
        raise UnusableAudioError("has samples that are not finite numbers")

    peak = float(np.abs(channels).max())
    wave = channels.mean(axis=1)
    if peak < SILENT_PEAK:
        raise UnusableAudioError("is silent")
    if np.abs(wave).max() < 0.05 * peak / channels.shape[1]:
        raise UnusableAudioError("has channels that cancel when mixed; keep one of them")
    at_limit = np.abs(channels) >= 0.99 * max(peak, 1)
    flat = at_limit[1:] & (np.diff(channels, axis=0) == 0)

    wave = soxr.resample(wave, rate, audio.sample_rate) if rate != audio.sample_rate else wave
    wave = np.pad(wave, (0, -len(wave) % audio.hop_length))
    wave /= max(1, np.abs(wave).max())
    return Recording(wave, track_f0(wave, audio), seconds, peak, float(flat.sum() / channels.size))


def _check_length(seconds: float, config: Config) -> None:
    data = config.data
    if seconds > data.max_seconds:
        raise UnusableAudioError(
            f"lasts {seconds:.1f} s; split it, or raise data.max_seconds ({data.max_seconds:g})"
        )
    if seconds < data.min_seconds:
        raise UnusableAudioError(
            f"lasts {seconds:.3f} s, less than data.min_seconds ({data.min_seconds:g})"
        )
    if seconds * config.audio.sample_rate < config.audio.hop_length:
        raise UnusableAudioError("is shorter than one frame")
