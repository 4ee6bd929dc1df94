"""Speech from a recording: resynthesis, and voice conversion.

Voice conversion runs the flow forward as the source speaker, and then inverts it as the target.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from sifivits.batch import Pitch
from sifivits.commons import FixedNoise, Gaussian, interpolate_time
from sifivits.inference.f0_curve import F0Source, load_f0
from sifivits.inference.options import SpeakerWeights
from sifivits.inference.postprocessing import formant_ratio, stream_sped_up
from sifivits.inference.reference_audio import ReferenceAudio, in_windows, median_of, slice_pitch
from sifivits.inference.speech import Speech
from sifivits.inference.synthesis import check_audio
from sifivits.models.speakers import Speaker
from sifivits.modules.monotonic_alignment import log_likelihoods
from sifivits.sifigan.excitation import phase_offsets

log = logging.getLogger(__name__)

# The fraction of a frame's deviation from its phoneme's mean that is kept. A higher value keeps the
# source speaker's timbre, and a lower value slurs the speech.
KEPT_DETAIL = 0.5


@torch.no_grad()
def convert(
    reference: ReferenceAudio, target: SpeakerWeights, semitones: float | None, formant: float = 0.0
) -> Iterator[Speech]:
    model, median = reference.model, median_of(reference.pitch)
    synthesizer, speaker = model.synthesizer, model.embed(target)
    shift_to_target = 12 * math.log2(model.speaking_hz(target) / median) if median else 0.0
    if semitones or formant:
        model.voice.require_pitch_control()
    if not model.voice.follows_pitch:
        semitones = 0.0  # its latent holds the pitch
    elif semitones is None:
        semitones = shift_to_target
        log.info("The pitch moves by %+.1f semitones, to the target speaker's pitch.", semitones)
    pitch = _shifted(reference.pitch, semitones)
    # As in synthesis, a flow that does not follow shifts gets the speaker's usual pitch.
    follows_shift = synthesizer.config.model.flow.follows_shift
    flow_pitch = pitch if follows_shift else _shifted(reference.pitch, shift_to_target)
    source_priors, target_priors = model.prior_bank(reference.speaker), model.prior_bank(target)

    def converted_latent(window: slice) -> Tensor:
        prior_latent = map_frames(
            reference.prior_latent(window), source=source_priors, target=target_priors
        )
        own_pitch = slice_pitch(flow_pitch, window, synthesizer.device)
        return synthesizer.map_latent(prior_latent, own_pitch, speaker, inverse=True)

    chunks = _vocode(reference, converted_latent, pitch, speaker, formant)
    return (replace(chunk, pitch_shift=semitones) for chunk in chunks)


def resynthesize(
    reference: ReferenceAudio, f0: F0Source | None, semitones: float, formant: float = 0.0
) -> Iterator[Speech]:
    """Copy synthesis through the posterior encoder and the vocoder, at the recorded level."""
    pitch, audio = reference.pitch, reference.model.voice.config.audio
    if semitones or formant or f0 is not None:
        reference.model.voice.require_pitch_control()
    if f0 is not None:
        curve = load_f0(f0, pitch.f0[0].numpy(), audio.hop_length / audio.sample_rate)
        pitch = Pitch(*(values[None] for values in Pitch.from_f0(curve)))
    speaker = reference.model.embed(reference.speaker)
    pitch, gain = _shifted(pitch, semitones), 1 / reference.wave.gain
    return _vocode(reference, reference.latent, pitch, speaker, formant, gain)


@torch.no_grad()
def _vocode(
    reference: ReferenceAudio,
    latent_of: Callable[[slice], Tensor],
    pitch: Pitch,
    speaker: Speaker,
    formant: float,
    gain: float = 1.0,
) -> Iterator[Speech]:
    synthesizer, config = reference.model.synthesizer, reference.model.synthesizer.config
    hop, rate = config.audio.hop_length, config.audio.sample_rate
    f0, ratio = pitch.f0[0].numpy(), formant_ratio(formant)
    if formant:
        latent_of, pitch = _slowed(latent_of, pitch, ratio)
    phase_offset = phase_offsets(pitch, config)[0]

    def vocode(window: slice) -> Tensor:
        # Overlapping windows must have the same pulses and the same excitation noise.
        noise, cycles = FixedNoise(start=window.start * hop), float(phase_offset[window.start])
        latent, own_pitch = latent_of(window), slice_pitch(pitch, window, synthesizer.device)
        audio = synthesizer.autoencoder.decode(latent, own_pitch, speaker.vector, noise, cycles)
        check_audio(audio[0].clamp(-1, 1).cpu().numpy(), reference.model.path)
        return gain * audio[0].cpu()

    samples_done, waves = 0, (audio.numpy() for audio in in_windows(pitch.hz.shape[1], vocode))
    for wave in stream_sped_up(waves, ratio) if formant else waves:
        if len(kept := wave[: reference.wave.samples - samples_done].clip(-1, 1)):
            first, last = (math.ceil(x / hop) for x in (samples_done, samples_done + len(kept)))
            yield Speech(kept, rate, f0[first:last], start=samples_done / rate)
            samples_done += len(kept)


def _slowed(
    latent_of: Callable[[slice], Tensor], pitch: Pitch, ratio: float
) -> tuple[Callable[[slice], Tensor], Pitch]:
    """Make a recording `ratio` times as long and as low, for a shift of its formants."""
    frames = pitch.hz.shape[1]
    centres = (torch.arange(math.ceil(frames * ratio), dtype=torch.float64) + 0.5) / ratio
    positions = (centres - 0.5).clamp(0, frames - 1)[None]

    def slowed_latent(window: slice) -> Tensor:
        own = positions[:, window]
        first = int(own.min())
        latent = latent_of(slice(first, math.ceil(own.max()) + 1))
        return interpolate_time(latent, (own - first).float().to(latent.device))

    hz = interpolate_time(pitch.hz[:, None], positions)[:, 0] / ratio
    return slowed_latent, Pitch(hz, pitch.voiced.gather(1, positions.round().long()))


def map_frames(prior_latent: Tensor, *, source: Gaussian, target: Gaussian) -> Tensor:
    """Move each frame [1, latent, frames] from similar source phonemes to the target's phonemes.

    VITS2's text encoder is conditioned on the speaker, so the flow leaves most of the timbre in the
    prior.
    """
    weights = log_likelihoods(prior_latent, source).softmax(2).mT  # [1, phonemes, frames]
    return target.mean @ weights + KEPT_DETAIL * (prior_latent - source.mean @ weights)


def _shifted(pitch: Pitch, semitones: float) -> Pitch:
    return pitch._replace(hz=pitch.hz * 2 ** (semitones / 12))
