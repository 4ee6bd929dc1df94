"""Analysing one recording for training: decoding, cleaning, resampling, loudness and F0."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from sifivits.audio import levels, vad
from sifivits.audio.decoding import (
    SILENT_PEAK,
    TooLongError,
    UnusableAudioError,
    decode,
    mix_to_mono,
)
from sifivits.audio.f0 import track_as_configured
from sifivits.audio.hum import NO_HUM_DB, remove_hum
from sifivits.config.schema import Config

NO_SPEECH = "has no speech, only noise or a constant offset"
HUM_REMAINDER_DB = 8  # below the hum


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
    wave: NDArray[np.float32]  # [frames * hop], mono
    f0: NDArray[np.float32]  # [frames], 0 where unvoiced
    stats: AudioStats


def analyse(path: Path, config: Config) -> Recording:
    audio, data = config.audio, config.data
    try:
        channels, rate = decode(path, data.max_seconds)
    except TooLongError as error:
        raise _too_long(error, config) from error
    file_seconds = len(channels) / rate
    check_length(file_seconds, config)
    wave, peak = mix_to_mono(channels)
    if data.clean:
        wave = remove_dc(wave)
    elif data.trim_silence:
        wave = levels.trim_silence(wave, rate, data.silence_db)
    seconds, bandwidth = len(wave) / rate, levels.bandwidth(wave, rate)
    check_length(seconds, config)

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
        f0, power = (
            f0 * (power > remainder),
            power.clip(min=remainder / 10 ** (vad.AUDIBLE_DB / 10)),
        )
    speech = vad.detect_speech(power, f0 > 0, frame_seconds, data.silence_db)
    if data.clean and not speech.any():
        raise UnusableAudioError(NO_SPEECH)
    if data.clean and data.trim_silence:
        kept = vad.without_silent_ends(speech, frame_seconds)
        wave, f0, speech = wave[kept.start * hop : kept.stop * hop], f0[kept], speech[kept]
        seconds = min(seconds, kept.stop * frame_seconds) - kept.start * frame_seconds
    gaps = np.diff([-1, *np.flatnonzero(speech), len(speech)]) - 1
    stats = AudioStats(
        seconds=float(seconds),
        file_seconds=file_seconds,
        speech_seconds=max(int(speech.sum()), 1) * frame_seconds,
        longest_silence=int(gaps.max()) * frame_seconds,
        peak=peak,
        clipped=_clipped_fraction(channels, peak),
        bandwidth=bandwidth,
        gain_shortfall_db=shortfall,
        hum_db=hum_db,
    )
    return Recording(wave, f0, stats)


def remove_dc(wave: NDArray[np.float32]) -> NDArray[np.float32]:
    centred = wave - wave.mean(dtype=np.float64).astype(np.float32)
    if np.abs(centred).max() < SILENT_PEAK:
        raise UnusableAudioError(NO_SPEECH)
    return centred


def normalize_level(wave: NDArray[np.float32], config: Config) -> tuple[NDArray[np.float32], float]:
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


def _clipped_fraction(channels: NDArray[np.float32], peak: float) -> float:
    """Measure at the file's own peak, because clipped audio is often turned down afterwards."""
    at_peak = np.abs(channels) >= 0.99 * peak
    repeats = at_peak[1:] & (np.diff(channels, axis=0) == 0)
    if not (repeats[1:] & repeats[:-1]).any():  # a smooth wave may repeat its peak once by chance
        return 0.0
    return float(repeats.sum() / channels.size)
