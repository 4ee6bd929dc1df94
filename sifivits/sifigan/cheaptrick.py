"""The CheapTrick spectral envelope in torch, which the residual loss removes from a recording."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from sifivits.config.schema import AudioConfig


def cheaptrick(wave: Tensor, f0: Tensor, audio: AudioConfig) -> Tensor:
    """The log spectral envelope [B, frames, bins] of `wave` [B, samples], without its level.

    This follows Morise's CheapTrick: a window of three pitch periods, and then liftering that
    removes the harmonics. `f0` [B, frames] is 0 where unvoiced.
    """
    size, rate = audio.envelope_fft_size, audio.sample_rate
    f0 = torch.where(f0 > 0, f0, audio.f0_max).clamp(max=audio.f0_max).round()[..., None]
    frames = F.pad(wave, (size // 2, size // 2)).unfold(1, size, audio.hop_length)[:, : f0.shape[1]]

    offsets = torch.arange(size, device=wave.device) - size // 2
    # A speaker's own limits can be below `audio.f0_min`. The window then has fewer periods.
    half_width = (1.5 * rate / f0).clamp(max=size // 2)
    window = 0.5 + 0.5 * (math.pi * offsets / half_width).cos()
    window = F.normalize(window * (offsets.abs() <= half_width.round()), dim=2)
    log_magnitude = torch.fft.rfft(frames * window).abs().clamp(min=1e-7).log()

    cycles = (size // 2 - offsets.abs()) / rate * f0  # quefrency, mirrored, times F0
    lifter = cycles.sinc() * (1.3 - 0.3 * (2 * math.pi * cycles).cos()) * (cycles > 0)
    return torch.fft.rfft(torch.fft.irfft(log_magnitude) * lifter).real
