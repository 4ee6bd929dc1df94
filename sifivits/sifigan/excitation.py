"""What tells the vocoder the pitch: the excitation signals and the dilation factors."""

import math

import torch
from torch import Tensor

from sifivits.batch import Excitation, Pitch
from sifivits.commons import Noise
from sifivits.config.schema import Config, SignalType

HARMONICS = 5  # in the `sines` signal


def make_excitation(pitch: Pitch, config: Config, noise: Noise) -> Excitation:
    signals = [_signal(kind, pitch, config, noise) for kind in config.excitation.signal_types]
    f0 = pitch.hz if config.excitation.dilation_f0 == "continuous" else pitch.raw
    return Excitation(torch.stack(signals, dim=1), _dilation_factors(f0, config))


def _signal(kind: SignalType, pitch: Pitch, config: Config, noise: Noise) -> Tensor:
    """[B, samples]."""
    settings, audio = config.excitation, config.audio
    if kind in ("uv", "noise"):
        voiced = pitch.voiced.float().repeat_interleave(audio.hop_length, dim=1)
        return voiced if kind == "uv" else noise.like(voiced)

    f0 = pitch.hz if settings.sine_f0 == "continuous" else pitch.raw
    # float64: float32 phase drifts audibly within seconds.
    cycles_per_sample = (f0.double() / audio.sample_rate).repeat_interleave(audio.hop_length, dim=1)
    phase = (2 * math.pi * cycles_per_sample.cumsum(1).frac()).float()
    harmonics = range(1, HARMONICS + 1 if kind == "sines" else 2)
    # A harmonic above half the sample rate would alias.
    waves = [(k * phase).sin() * (cycles_per_sample < 0.5 / k) for k in harmonics]
    tone = torch.stack(waves).mean(0) * settings.sine_amplitude
    hiss = noise.like(tone)
    return torch.where(
        cycles_per_sample > 0, tone + settings.voiced_noise * hiss, settings.unvoiced_noise * hiss
    )


def _dilation_factors(f0: Tensor, config: Config) -> tuple[Tensor, ...]:
    """The pitch period over each stage's dense factor, at that stage's length; 1 without F0."""
    settings, audio = config.excitation, config.audio
    factors, repeats = [], 1
    for scale, density in zip(config.vocoder.upsample_scales, settings.dense_factors, strict=True):
        repeats *= scale
        share = repeats / audio.hop_length if settings.dilation_rate == "stage" else 1
        factor = torch.where(f0 > 0, audio.sample_rate * share / (density * f0), 1.0)
        factors.append(factor.repeat_interleave(repeats, dim=1))
    return tuple(factors)
