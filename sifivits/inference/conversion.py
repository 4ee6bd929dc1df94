"""Speech to speech: up through the source's flow, and down through the target's."""

import logging
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from sifivits.batch import Pitch
from sifivits.commons import FixedNoise
from sifivits.inference.hearing import Heard, embedding, median_of, part_of, usual_f0
from sifivits.inference.speakers import Shares
from sifivits.inference.speech import Speech
from sifivits.inference.windows import in_windows
from sifivits.sifigan.excitation import leads, make_excitation

log = logging.getLogger(__name__)


@torch.no_grad()
def convert(heard: Heard, target: Shares, semitones: float | None) -> Iterator[Speech]:
    synthesizer, speaker = heard.trained.synthesizer, embedding(heard.trained, target)
    config, device = synthesizer.config, speaker.device
    hop, rate = config.audio.hop_length, config.audio.sample_rate
    usual = _shift_to(heard, target)
    if semitones is None:
        semitones = usual
        log.info("The pitch moves by %+.1f semitones, to the target's.", semitones)
    pitch = _shifted(heard.pitch, semitones)
    # As in speaking, a flow that does not follow shifts gets the speaker's own pitch.
    flow_pitch = pitch if config.model.flow.follows_shift else _shifted(heard.pitch, usual)
    lead = leads(pitch, config)[0]

    def vocode(window: slice) -> Tensor:
        flowed = heard.flowed(window)
        mask = torch.ones_like(flowed[:, :1])
        latent = synthesizer.flow.inverse(
            flowed, mask, speaker, part_of(flow_pitch, window, device)
        )
        # Where two windows overlap, they have the same pulses and the same hiss.
        hiss, cycles = FixedNoise(start=window.start * hop), float(lead[window.start])
        excitation = make_excitation(part_of(pitch, window, device), config, hiss, cycles)
        return synthesizer.vocode(latent, excitation, speaker).audio[0].clamp(-1, 1).cpu()

    done, f0 = 0, pitch.raw[0].numpy()
    for audio in in_windows(heard.frames, vocode):
        frames = slice(done // hop, (done + len(audio)) // hop)
        yield Speech(audio[: heard.samples - done].numpy(), rate, f0[frames], start=done / rate)
        done += len(audio)


def _shift_to(heard: Heard, target: Shares) -> float:
    median = median_of(heard.pitch)
    return 12 * math.log2(usual_f0(heard.trained, target) / median) if median else 0.0


def _shifted(pitch: Pitch, semitones: float) -> Pitch:
    return pitch._replace(hz=pitch.hz * 2 ** (semitones / 12))
