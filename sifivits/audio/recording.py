"""Analysing one recording for training: decoding, cleaning, resampling, loudness and F0."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from sifivits.audio import levels, vad
from sifivits.audio.decoding import (
    SILENT_PEAK,
    SpooledWave,
    TooLongError,
    UnusableAudioError,
    decode,
    mix_to_mono,
    stream_mono,
)
from sifivits.audio.f0 import track_as_configured
from sifivits.audio.hum import NO_HUM_DB, remove_hum
from sifivits.audio.levels import Wave
from sifivits.config.schema import Config

NO_SPEECH = "has no speech, only noise or a constant offset"
HUM_REMAINDER_DB = 8  # below the hum
# A long recording is cut into pieces of this length. The last piece may be a little longer.
MIN_PIECE_SECONDS, MAX_PIECE_SECONDS, LAST_PIECE_SECONDS = 3, 6, 6.5
PAUSE_SECONDS = 0.1  # a cut lies in the middle of the quietest stretch of this length


class AudioStats(NamedTuple):
    seconds: float  # after trimming, and before padding to whole frames
    file_seconds: float
    speech_seconds: float
    longest_silence: float
    peak: float  # of the file. Only a float file can exceed 1, and it is then scaled down
    clipped: float  # the fraction of samples that lie in flat runs at the file's peak
    bandwidth: float  # in Hz
    gain_shortfall_db: float  # how far it stays below `data.loudness`, so that it does not clip
    hum_db: float  # of the mains hum that was removed, against the loud frames


class Recording(NamedTuple):
    wave: Wave  # [frames * hop], mono
    f0: NDArray[np.float32]  # [frames], 0 where unvoiced
    stats: AudioStats


class Piece(NamedTuple):
    span: tuple[float, float]  # its start and end in the recording, in seconds
    wave: Wave  # [samples], mono


def cut_into_pieces(path: Path, rate: int) -> Iterator[Piece]:
    """Cut a recording of any length at its quietest moments. Its faults show before any piece."""
    wave, start = SpooledWave(stream_mono(path, rate)), 0
    shortest, pause = MIN_PIECE_SECONDS * rate, round(PAUSE_SECONDS * rate)
    while start < wave.samples:
        ahead = wave.read(start, start + MAX_PIECE_SECONDS * rate + shortest)
        length = len(ahead)
        if length > LAST_PIECE_SECONDS * rate:
            blocks = (length - 2 * shortest) // pause  # so that the next piece is long enough too
            quietest = levels.block_power(ahead[shortest:], pause)[:blocks].argmin()
            length = shortest + int(quietest) * pause + pause // 2
        yield Piece((round(start / rate, 2), round((start + length) / rate, 2)), ahead[:length])
        start += length


def analyse(path: Path, config: Config) -> Recording:
    try:
        channels, rate = decode(path, config.data.max_seconds)
    except TooLongError as error:
        raise _too_long(error, config) from error
    check_length(len(channels) / rate, config)
    return analyse_samples(channels, rate, config)


def analyse_samples(channels: Wave, rate: int, config: Config) -> Recording:
    """`channels` is [samples, channels]."""
    audio, data = config.audio, config.data
    wave, peak = mix_to_mono(channels)
    if data.clean:
        wave = remove_dc(wave)
    elif data.trim_silence:
        wave = levels.trim_silence(wave, rate)
    seconds, bandwidth = len(wave) / rate, levels.bandwidth(wave, rate)

    wave = soxr.resample(wave, rate, audio.sample_rate) if rate != audio.sample_rate else wave
    wave, hum_db = remove_hum(wave, audio.sample_rate) if data.clean else (wave, NO_HUM_DB)
    wave, shortfall = normalize_level(wave, config)
    wave = np.pad(wave, (0, -len(wave) % audio.hop_length))
    f0 = track_as_configured(wave, config)

    hop, frame_seconds = audio.hop_length, audio.hop_length / audio.sample_rate
    power = levels.block_power(wave, hop)
    if data.clean:
        f0 *= power > vad.DIGITAL_SILENCE  # DIO finds a pitch in rounding errors
    if hum_db > NO_HUM_DB:  # a drifting hum leaves a remainder, which is neither voiced nor audible
        remainder = np.percentile(power, 95) * 10 ** ((hum_db - HUM_REMAINDER_DB) / 10)
        f0 = f0 * (power > remainder)
        power = power.clip(min=remainder / 10 ** (vad.AUDIBLE_DB / 10))
    speech = vad.detect_speech(power, f0 > 0, frame_seconds)
    if data.clean and not speech.any():
        raise UnusableAudioError(NO_SPEECH)
    if data.clean and data.trim_silence:
        kept = vad.without_silent_ends(speech, frame_seconds)
        wave, f0, speech = wave[kept.start * hop : kept.stop * hop], f0[kept], speech[kept]
        seconds = min(seconds, kept.stop * frame_seconds) - kept.start * frame_seconds
    gaps = np.diff([-1, *np.flatnonzero(speech), len(speech)]) - 1
    stats = AudioStats(
        seconds=float(seconds),
        file_seconds=len(channels) / rate,
        speech_seconds=max(int(speech.sum()), 1) * frame_seconds,
        longest_silence=int(gaps.max()) * frame_seconds,
        peak=peak,
        clipped=_clipped_fraction(channels, peak),
        bandwidth=bandwidth,
        gain_shortfall_db=shortfall,
        hum_db=hum_db,
    )
    return Recording(wave, f0, stats)


def remove_dc(wave: Wave) -> Wave:
    centred = wave - wave.mean(dtype=np.float64).astype(np.float32)
    if np.abs(centred).max() < SILENT_PEAK:
        raise UnusableAudioError(NO_SPEECH)
    return centred


def normalize_level(wave: Wave, config: Config) -> tuple[Wave, float]:
    """Apply `data.loudness` without clipping. Also return how many dB the result is below it."""
    loudness = config.data.loudness
    if loudness is not None:
        wave = wave * levels.loudness_gain(wave, config.audio.sample_rate, loudness)
    excess = max(1, np.abs(wave).max())
    return wave / excess, 0.0 if loudness is None else float(20 * np.log10(excess))


def check_length(seconds: float, config: Config) -> None:
    data = config.data
    if seconds > data.max_seconds:
        raise _too_long(TooLongError(f"{seconds:.1f}"), config)
    if seconds < data.min_seconds:
        raise UnusableAudioError(
            f"lasts {seconds:.3f} s, less than data.min_seconds ({data.min_seconds:g})"
        )
    if seconds * config.audio.sample_rate < config.audio.hop_length:
        raise UnusableAudioError("is shorter than one frame")


def _too_long(error: TooLongError, config: Config) -> UnusableAudioError:
    return UnusableAudioError(f"{error}, or raise data.max_seconds ({config.data.max_seconds:g})")


def _clipped_fraction(channels: Wave, peak: float) -> float:
    """Measure at the file's own peak, because clipped audio is often turned down afterwards."""
    at_peak = np.abs(channels) >= 0.99 * peak
    repeats = at_peak[1:] & (np.diff(channels, axis=0) == 0)
    if not (repeats[1:] & repeats[:-1]).any():  # a smooth wave may repeat its peak once by chance
        return 0.0
    return float(repeats.sum() / channels.size)
