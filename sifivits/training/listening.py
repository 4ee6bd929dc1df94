"""Speech from text at each validation: the cheap meters of `sifivits eval`, and test sentences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from torch import Tensor

from sifivits.batch import Pitch
from sifivits.commons import Noise
from sifivits.config.schema import SPEAKING_NOISE
from sifivits.data_utils.dataset import ClipDataset, Example
from sifivits.meters.fidelity import mel_cepstral_distortion
from sifivits.meters.pitch import (
    SHIFTS,
    PitchCheck,
    Signal,
    check_pitch,
    check_shifts,
    pitch_figures,
    pitch_spread,
    track_by_yin,
)
from sifivits.models.synthesizer import Synthesizer
from sifivits.training.plan import Plan
from sifivits.training.validation import evaluating
from sifivits.utils.seeds import derive_seed

METERED_CLIPS = 8  # the meters run on a CPU while the GPUs wait
TESTED_SPEAKERS = 4


class Metered(NamedTuple):
    speaker: int
    distortion: float
    recorded: PitchCheck
    shifted: dict[int, PitchCheck]


def meter_speech(synthesizer: Synthesizer, clips: ClipDataset) -> dict[str, float]:
    """Figures of a few clips, taken from each speaker in turn."""
    counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
    turns = [next(counters[clip.row.speaker]) for clip in clips.clips]
    indices = sorted(range(len(clips)), key=turns.__getitem__)[:METERED_CLIPS]
    with evaluating(synthesizer):
        metered = [_meter(synthesizer, clips[index], index) for index in indices]
    figures = {"val/mcd": fmean(clip.distortion for clip in metered)}
    for shift in SHIFTS:
        pitch = pitch_figures([clip.shifted[shift] for clip in metered])
        figures |= {f"{name}/{shift:+d}": value for name, value in pitch.items()}
    spoken = pitch_spread((clip.speaker, clip.shifted[0].heard) for clip in metered)
    recorded = pitch_spread((clip.speaker, clip.recorded.heard) for clip in metered)
    if spoken is not None and recorded:
        figures["val/pitch_spread_ratio"] = spoken / recorded
    return figures


def speak_test_sentences(synthesizer: Synthesizer, plan: Plan) -> dict[str, Tensor]:
    """[samples] by the sentence's index and the speaker's."""
    with evaluating(synthesizer):
        return {
            f"test_{index}_speaker_{speaker}": synthesizer.say(
                pieces, speaker, _noise(synthesizer, index)
            ).audio
            for index, pieces in enumerate(plan.test_sentences)
            for speaker in range(min(len(plan.speakers), TESTED_SPEAKERS))
        }


def _meter(synthesizer: Synthesizer, clip: Example, index: int) -> Metered:
    audio = synthesizer.config.audio

    def say(shift: int) -> tuple[Signal, Signal]:
        noise = _noise(synthesizer, index)
        wave, f0 = synthesizer.say([clip.piece], clip.speaker, noise, semitones=shift)
        return wave.numpy(), f0.numpy()

    pitch = Pitch(clip.hz, clip.voiced)
    rebuilt = synthesizer.reconstruct(
        clip.audio, pitch, clip.speaker, _noise(synthesizer, index, 1)
    )
    real, fake, f0 = clip.audio.numpy(), rebuilt.numpy(), pitch.raw.numpy()
    return Metered(
        speaker=clip.speaker,
        distortion=mel_cepstral_distortion(real=real, fake=fake, f0=f0, audio=audio),
        recorded=check_pitch(real, f0, audio, track_by_yin),
        shifted=check_shifts({shift: say(shift) for shift in SHIFTS}, audio, track_by_yin),
    )


def _noise(synthesizer: Synthesizer, index: int, scale: float = SPEAKING_NOISE) -> Noise:
    seed = derive_seed(synthesizer.config.train.seed, "listening", index)
    return Noise.seeded(seed, synthesizer.device, scale)
