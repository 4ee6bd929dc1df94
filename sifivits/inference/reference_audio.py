"""Reference audio of any length, prepared for voice conversion and forced alignment."""

import logging
import math
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sifivits.audio.decoding import (
    MAX_RATE,
    MIN_RATE,
    SILENT_PEAK,
    SpooledWave,
    UnusableAudioError,
    mix_to_mono,
    stream_mono,
)
from sifivits.audio.f0 import LOWEST_F0, track_f0_in_blocks
from sifivits.audio.hum import stream_without_hum
from sifivits.audio.levels import loudness_gain
from sifivits.audio.recording import NO_SPEECH
from sifivits.batch import Pitch
from sifivits.config.keys import with_values
from sifivits.config.schema import Config
from sifivits.inference.backends.torch import TorchBackend
from sifivits.inference.options import SpeakerWeights
from sifivits.inference.speech import Speech
from sifivits.utils.errors import RecordingError, UserError

log = logging.getLogger(__name__)

MAX_SECONDS = 4 * 3600
LOUDNESS_EXCERPTS, EXCERPT_SECONDS = 25, 2

AudioSource = str | os.PathLike[str] | Speech | tuple[ArrayLike, int]

# In frames. A window is about as long as the clips that voices are trained on.
CORE, MARGIN, FADE = 384, 64, 8


class LevelledWave:
    """A recording at the level that the voice was trained on. It stays in a temporary file."""

    def __init__(self, blocks: Iterable[NDArray[np.float32]], config: Config) -> None:
        if config.data.clean:
            blocks = stream_without_hum(blocks, config.audio.sample_rate)
        self._wave, self._hop = SpooledWave(blocks), config.audio.hop_length
        self.samples, rate = self._wave.samples, config.audio.sample_rate
        if self.samples < self._hop:
            raise UnusableAudioError("is shorter than one frame")
        self._offset = self._wave.mean if config.data.clean else 0.0
        excerpts = self._wave.excerpts(LOUDNESS_EXCERPTS, EXCERPT_SECONDS * rate) - self._offset
        if np.abs(excerpts).max() < SILENT_PEAK and self.samples == len(excerpts):
            raise UnusableAudioError(NO_SPEECH)
        loudness, peak = config.data.loudness, max(self._wave.highest, -self._wave.lowest)
        wanted = loudness_gain(excerpts, rate, loudness) if loudness and excerpts.any() else 1.0
        self.gain = min(wanted, 1 / (peak + abs(self._offset)))

    def read(self, frames: slice) -> NDArray[np.float32]:
        """Samples past the end are zero."""
        start, stop = frames.start * self._hop, frames.stop * self._hop
        wave = (self._wave.read(start, stop) - self._offset) * self.gain
        return np.pad(wave, (0, stop - start - len(wave)))


class ReferenceAudio(NamedTuple):
    model: TorchBackend
    name: str  # for messages
    wave: LevelledWave
    pitch: Pitch  # [1, frames]
    speaker: SpeakerWeights

    @property
    def frames(self) -> int:
        return self.pitch.hz.shape[1]

    @torch.no_grad()
    def latent(self, window: slice) -> Tensor:
        """Encode a window of frames with the posterior encoder (z), [1, latent, frames]."""
        synthesizer, speaker = self.model.synthesizer, self.model.embed(self.speaker)
        wave = torch.from_numpy(self.wave.read(window))[None].to(synthesizer.device)
        pitch = slice_pitch(self.pitch, window, synthesizer.device)
        return synthesizer.autoencoder.encode(wave, pitch, speaker.vector)

    @torch.no_grad()
    def prior_latent(self, window: slice) -> Tensor:
        """Encode a window of frames into the space of the prior (z_p), [1, latent, frames]."""
        latent, speaker = self.latent(window), self.model.embed(self.speaker)
        pitch = slice_pitch(self.pitch, window, latent.device)
        return self.model.synthesizer.map_latent(latent, pitch, speaker)


def load_reference(
    model: TorchBackend,
    source: AudioSource,
    speaker: SpeakerWeights | None,
    f0: NDArray[np.float32] | None = None,
) -> ReferenceAudio:
    """`f0` [frames] saves tracking the pitch again."""
    if not model.voice.has_posterior:
        raise UserError(
            "This imported voice has no posterior encoder, so it cannot take reference audio until "
            "it is fine-tuned. Train with `-c finetune` and this voice as finetune.base."
        )
    config = model.synthesizer.config
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The recording"
    try:
        wave = LevelledWave(_blocks(source, config.audio.sample_rate), config)
    except UnusableAudioError as error:
        raise RecordingError(f"{name} {error}.") from error
    if config.data.f0_limits == "adaptive" and (medians := model.voice.median_f0.values()):
        # A voice with a bass was trained with a lower limit than `audio.f0_min`.
        lowest = min(config.audio.f0_min, max(LOWEST_F0, 0.7 * min(medians)))
        config = with_values(config, {"audio.f0_min": lowest})
    if f0 is None:
        frames = math.ceil(wave.samples / config.audio.hop_length)
        f0 = track_f0_in_blocks(wave.read, frames, config)
    pitch = Pitch(*(values[None] for values in Pitch.from_f0(f0)))
    if speaker is None:
        speaker = _nearest_speaker(model, median_of(pitch))
    return ReferenceAudio(model, name, wave, pitch, speaker)


def slice_pitch(pitch: Pitch, window: slice, device: torch.device) -> Pitch:
    return Pitch(*(values[:, window].to(device) for values in pitch))


def median_of(pitch: Pitch) -> float | None:
    return float(pitch.hz[pitch.voiced].median()) if pitch.voiced.any() else None


def in_windows(frames: int, compute: Callable[[slice], Tensor]) -> Iterator[Tensor]:
    """Run `compute` on overlapping windows, and yield the cross-faded chunks in order.

    `compute` takes a slice of frames. The last axis of its result must have a whole number of steps
    for each frame.
    """
    fading = None
    for start in range(0, frames, CORE):
        window = slice(max(start - MARGIN, 0), min(start + CORE + FADE + MARGIN, frames))
        result = compute(window)
        steps = result.shape[-1] // (window.stop - window.start)
        result = result[..., (start - window.start) * steps :]
        core = result[..., : CORE * steps].clone()
        if fading is not None:
            overlap = core[..., : fading.shape[-1]]
            rise = (torch.arange(overlap.shape[-1], device=core.device) + 0.5) / overlap.shape[-1]
            overlap.copy_(torch.lerp(fading, overlap, rise))
        fading = result[..., CORE * steps : (CORE + FADE) * steps]
        yield core


def _nearest_speaker(model: TorchBackend, hz: float | None) -> SpeakerWeights:
    speakers = np.eye(len(model.voice.speakers), dtype=np.float32)
    if len(speakers) == 1:
        return speakers[0]
    index = int(np.argmin([abs(np.log(model.speaking_hz(s) / hz)) for s in speakers])) if hz else 0
    log.info("The source speaker is %s, the nearest in pitch.", model.voice.speakers[index])
    return speakers[index]


def _blocks(source: AudioSource, sample_rate: int) -> Iterable[NDArray[np.float32]]:
    match source:
        case Speech():
            return _blocks((source.audio, source.sample_rate), sample_rate)
        case str() | os.PathLike() if os.path.isfile(source):  # noqa: PTH113
            return stream_mono(Path(source), sample_rate, MAX_SECONDS)
        case str() | os.PathLike():
            raise UnusableAudioError("is not a file; check the path")
        case (samples, rate) if (
            isinstance(rate, numbers.Real) and MIN_RATE <= float(rate) <= MAX_RATE
        ):
            wave = mix_to_mono(_as_channels(np.asarray(samples))).wave
            return [soxr.resample(wave, rate, sample_rate)]
    raise UnusableAudioError("must be a path, a Speech, or (samples, sample_rate)")


def _as_channels(samples: NDArray[np.generic]) -> NDArray[np.float32]:
    shaped = samples.ndim == 1 or (samples.ndim == 2 and samples.shape[1] <= len(samples))
    if not shaped or samples.dtype.kind not in "fi":
        raise UnusableAudioError("must be [samples] or [samples, channels] of signed numbers")
    full_scale = 2 ** (8 * samples.itemsize - 1) if samples.dtype.kind == "i" else 1
    return (samples if samples.ndim == 2 else samples[:, None]).astype(np.float32) / full_scale
