"""One recording, decoded and analysed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from sifivits.config.schema import Config
from sifivits.data_utils import levels
from sifivits.data_utils.f0 import track_f0

SILENT_PEAK = 1e-3  # -60 dB
BLOCK_SAMPLES = 2**18


class UnusableAudioError(Exception):
    """The message reads on from the file's path: "is silent"."""


class Facts(NamedTuple):
    seconds: float  # once trimmed, and before it was padded to whole frames
    file_seconds: float
    sounding_seconds: float
    longest_silence: float
    peak: float  # of the file; above 1 only in a float file, which was scaled down
    clipped: float  # the share of its samples in flat runs at full scale
    bandwidth: float  # Hz
    held_back: float  # dB below `data.loudness`, so that it does not clip


class Recording(NamedTuple):
    wave: NDArray[np.float32]  # [frames * hop], mono
    f0: NDArray[np.float32]  # [frames], 0 where unvoiced
    facts: Facts


def analyse(path: Path, config: Config) -> Recording:
    audio, data = config.audio, config.data
    with open_audio(path, config) as file, _decoding():
        channels, rate = file.read(dtype="float32", always_2d=True), file.samplerate
    file_seconds = len(channels) / rate
    check_length(file_seconds, config)
    wave, peak = mixed(channels)
    at_limit = np.abs(channels) >= 0.99 * max(peak, 1)
    clipped = float((at_limit[1:] & (np.diff(channels, axis=0) == 0)).sum() / channels.size)

    if data.trim_silence:
        wave = levels.trimmed(wave, rate, data.silence_db)
    seconds = len(wave) / rate
    check_length(seconds, config)
    silences, bandwidth = levels.silences(wave, rate, data.silence_db), levels.bandwidth(wave, rate)
    wave = soxr.resample(wave, rate, audio.sample_rate) if rate != audio.sample_rate else wave
    if data.loudness is not None:
        wave *= levels.loudness_gain(wave, audio.sample_rate, data.loudness)
    wave = np.pad(wave, (0, -len(wave) % audio.hop_length))
    wave /= (excess := max(1, np.abs(wave).max()))
    held_back = 0.0 if data.loudness is None else float(20 * np.log10(excess))
    facts = Facts(seconds, file_seconds, *silences, peak, clipped, bandwidth, held_back)
    f0 = track_f0(wave, audio, data.f0_tracker, repair=data.f0_repair)
    return Recording(wave, f0, facts)


def decode_long(path: Path, sample_rate: int) -> NDArray[np.float32]:
    """As mono at this rate, a block at a time, so that only the result is held."""
    with open_audio(path, None) as file, _decoding():
        resampler = soxr.ResampleStream(file.samplerate, sample_rate, 1)
        blocks = file.blocks(BLOCK_SAMPLES, dtype="float32", always_2d=True)
        parts = [resampler.resample_chunk(block.mean(axis=1)) for block in blocks]
    return np.concatenate([*parts, resampler.resample_chunk(np.zeros(0, np.float32), last=True)])


def open_audio(path: Path, config: Config | None) -> soundfile.SoundFile:
    """With a config, its length is checked by its header, before hours of it fill the memory."""
    with _decoding():
        file = soundfile.SoundFile(path)
    try:
        if config is not None:
            check_length(file.frames / file.samplerate, config)
    except UnusableAudioError:
        file.close()
        raise
    return file


def check_length(seconds: float, config: Config) -> None:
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


def mixed(channels: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """[samples, channels] as mono, and their peak."""
    if not np.isfinite(channels).all():
        raise UnusableAudioError("has samples that are not finite numbers")
    peak = float(np.abs(channels).max())
    wave = channels.mean(axis=1)
    if peak < SILENT_PEAK:
        raise UnusableAudioError("is silent")
    if np.abs(wave).max() < 0.05 * peak / channels.shape[1]:
        raise UnusableAudioError("has channels that cancel when mixed; keep one of them")
    return wave, peak


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (soundfile.LibsndfileError, TypeError) as error:  # a `.raw` has no header to read
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        raise UnusableAudioError(f"cannot be decoded ({cause}); save it as WAV or FLAC") from error
