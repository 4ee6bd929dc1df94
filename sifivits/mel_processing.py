"""Spectrograms and mel filters. Spectrograms are computed in float32, even under autocast."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from sifivits.commons import full_precision, reflect_pad
from sifivits.config.schema import AudioConfig

# Typical values for speech, which bring log magnitudes near zero mean and unit variance.
LOG_MAGNITUDE_MEAN, LOG_MAGNITUDE_STD = -4.5, 2.0

KNEE_HZ, KNEE_MEL = 1000, 15  # the mel scale is linear below this point and logarithmic above
LOG_STEP = math.log(6.4) / 27


class Analysis(NamedTuple):
    """The settings of one spectrogram. Unlike a config, compiled code can create one."""

    sample_rate: int
    fft_size: int
    hop_length: int
    win_length: int | None
    mel_bands: int
    mel_fmin: float
    mel_fmax: float | None

    @staticmethod
    def of(audio: "AudioConfig | Analysis") -> "Analysis":
        return Analysis(*(getattr(audio, name) for name in Analysis._fields))


def stft_magnitude(wave: Tensor, *, fft_size: int, hop: int, window: int | None = None) -> Tensor:
    """[B, samples] -> [B, bins, samples // hop + 1], with frames centred on multiples of `hop`."""
    spectrum = complex_stft(wave, fft_size=fft_size, hop=hop, window=window)
    return _power(spectrum).clamp(min=1e-7).sqrt()


def complex_stft(wave: Tensor, *, fft_size: int, hop: int, window: int | None) -> Tensor:
    """Like `stft_magnitude`, but return the real and imaginary parts [B, bins, frames, 2]."""
    return _stft(reflect_pad(wave.float(), fft_size // 2, fft_size // 2), fft_size, hop, window)


def spectrogram(
    wave: Tensor, audio: AudioConfig | Analysis, frame_lengths: Tensor | None = None
) -> Tensor:
    """[B, frames * hop] -> magnitudes [B, bins, frames]. Each frame is centred on its hop.

    With `frame_lengths` [B], each clip is mirrored at its own end, so padding changes nothing.
    """
    margin = (audio.fft_size - audio.hop_length) // 2
    if frame_lengths is None:
        padded = reflect_pad(wave.float(), margin, margin)
    else:
        last = frame_lengths[:, None] * audio.hop_length - 1
        positions = torch.arange(-margin, wave.shape[1] + margin, device=wave.device).abs()
        padded = wave.gather(1, (last - (last - positions).abs()).clamp(min=0))
    power = _power(_stft(padded, audio.fft_size, audio.hop_length, audio.win_length))
    return (power + 1e-6).sqrt()


def apply_mel(spectra: Tensor, audio: AudioConfig | Analysis) -> Tensor:
    """[B, bins, frames] -> [B, mel bands, frames]."""
    make_filters = mel_filters if torch.compiler.is_compiling() else _cached_mel_filters
    filters = make_filters(Analysis.of(audio), spectra.device)
    with full_precision(spectra):
        return filters @ spectra


def to_log_mel(magnitude: Tensor, audio: AudioConfig | Analysis, floor: float = 1e-5) -> Tensor:
    """[B, bins, frames] -> [B, mel bands, frames]."""
    return apply_mel(magnitude, audio).clamp(min=floor).log()


def log_mel(wave: Tensor, audio: AudioConfig | Analysis) -> Tensor:
    """[B, frames * hop] -> [B, mel bands, frames]."""
    return to_log_mel(spectrogram(wave, audio), audio)


def standardize(log_magnitude: Tensor) -> Tensor:
    return (log_magnitude - LOG_MAGNITUDE_MEAN) / LOG_MAGNITUDE_STD


def at_resolution(audio: AudioConfig, fft_size: int) -> Analysis:
    """Return the analysis settings for another FFT size, with no empty mel band."""
    return Analysis.of(audio)._replace(
        fft_size=fft_size,
        win_length=None,
        hop_length=fft_size // 4,
        mel_bands=min(audio.mel_bands, fft_size // 8),
    )


def bands_below(hz: float, audio: Analysis) -> int:
    """The number of mel bands whose centres lie below `hz`."""
    low, high = _mel_range(audio)
    return max(0, int((_to_mel(hz) - low) / (high - low) * (audio.mel_bands + 1)))


def mel_edges(audio: Analysis, device: torch.device | None = None) -> Tensor:
    """Return the centres of the mel bands in Hz, between the two outer edges, as [bands + 2]."""
    low, high = _mel_range(audio)
    mels = torch.linspace(low, high, audio.mel_bands + 2, dtype=torch.float64, device=device)
    above_knee = KNEE_HZ * (LOG_STEP * (mels - KNEE_MEL)).exp()
    return torch.where(mels < KNEE_MEL, mels * KNEE_HZ / KNEE_MEL, above_knee)


def mel_filters(audio: Analysis, device: torch.device | None = None) -> Tensor:
    """Return triangular filters of equal area [bands, bins]."""
    edges = mel_edges(audio, device)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = torch.arange(audio.fft_size // 2 + 1, dtype=torch.float64, device=device)
    hz = bins * audio.sample_rate / audio.fft_size
    triangles = torch.minimum((hz - left) / (centre - left), (right - hz) / (right - centre))
    return (triangles.clamp(min=0) * 2 / (right - left)).float()


def _power(spectrum: Tensor) -> Tensor:
    real, imaginary = spectrum.unbind(-1)
    return real * real + imaginary * imaginary


def _stft(wave: Tensor, fft_size: int, hop: int, window: int | None) -> Tensor:
    with full_precision(wave):
        hann = torch.hann_window(window or fft_size, device=wave.device)
        spectrum = torch.stft(
            wave.float(), fft_size, hop, len(hann), hann, center=False, return_complex=True
        )
        return torch.view_as_real(spectrum)


@functools.cache
@torch.inference_mode(False)  # the cached tensor may later be needed for a backward pass
def _cached_mel_filters(audio: Analysis, device: torch.device) -> Tensor:
    return mel_filters(audio, device)


def _mel_range(audio: Analysis) -> tuple[float, float]:
    return _to_mel(audio.mel_fmin), _to_mel(audio.mel_fmax or audio.sample_rate / 2)


def _to_mel(hz: float) -> float:
    return hz * KNEE_MEL / KNEE_HZ if hz < KNEE_HZ else KNEE_MEL + math.log(hz / KNEE_HZ) / LOG_STEP
