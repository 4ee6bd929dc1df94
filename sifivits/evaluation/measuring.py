"""Every meter on one sentence: its recording, the reconstruction, and speech from the text."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from sifivits.batch import Pitch
from sifivits.commons import Noise
from sifivits.config.schema import SPEAKING_NOISE
from sifivits.data_utils.f0 import continuous_f0
from sifivits.data_utils.lists.rows import Row
from sifivits.data_utils.recording import Recording
from sifivits.evaluation.clips import Case
from sifivits.inference.loading import Trained
from sifivits.meters import fidelity
from sifivits.meters.naturalness import Naturalness
from sifivits.meters.pitch import SHIFTS, PitchCheck, Signal, check_pitch, track_by_praat
from sifivits.meters.words import Recogniser
from sifivits.utils.seeds import derive_seed


class Reading(NamedTuple):
    """Of the voice, or of the recording."""

    seconds: float
    heard: str | None
    dnsmos_p808: float
    mcd: float | None
    pesq: float | None
    pitch: dict[int, PitchCheck]  # by shift


class Exhibit(NamedTuple):
    """Audio for the page."""

    title: str
    wave: Signal
    intended: Signal  # [frames]
    heard: Signal  # [frames]


@dataclass(frozen=True)
class Measured:
    row: Row
    readings: dict[str, Reading]  # of "voice" and "recordings"
    exhibits: list[Exhibit]


class Examiner:
    def __init__(self, trained: Trained, recogniser: Recogniser | None, seed: int) -> None:
        self.synthesizer, self.audio = trained.synthesizer, trained.synthesizer.config.audio
        self.speakers = trained.speakers
        self.recogniser, self.naturalness, self.seed = recogniser, Naturalness(), seed
        self.imported = trained.imported  # it can neither shift nor reconstruct

    def measure(self, case: Case, *, exhibit: bool) -> Measured:
        row, recording = case.row, case.recording
        spoken = {shift: self._say(case, shift) for shift in ((0,) if self.imported else SHIFTS)}
        checks = {shift: self._check(*each) for shift, each in spoken.items()}
        rebuilt = None if self.imported else self._reconstruct(case)
        recorded = self._check(recording.wave, recording.f0)
        readings = {
            "voice": self._read(spoken[0][0], rebuilt, recording, checks),
            "recordings": self._read(recording.wave, recording.wave, recording, {0: recorded}),
        }
        # Its own length, and not that of whole frames.
        readings["recordings"] = readings["recordings"]._replace(seconds=recording.facts.seconds)
        if not exhibit:
            return Measured(row, readings, [])
        exhibits = [Exhibit("Recording", recording.wave, recording.f0, recorded.heard)]
        if rebuilt is not None:
            heard = self._check(rebuilt, recording.f0).heard
            exhibits.append(Exhibit("Reconstruction", rebuilt, recording.f0, heard))
        for shift in sorted(spoken, key=bool):
            title = f"From text, {shift:+d} semitones" if shift else "From text"
            exhibits.append(Exhibit(title, *spoken[shift], checks[shift].heard))
        return Measured(row, readings, exhibits)

    def _check(self, wave: Signal, intended: Signal) -> PitchCheck:
        return check_pitch(wave, intended, self.audio, track_by_praat)

    def _read(
        self,
        speech: Signal,
        copy: Signal | None,
        recording: Recording,
        pitch: dict[int, PitchCheck],
    ) -> Reading:
        rate, mcd, pesq = self.audio.sample_rate, None, None
        if copy is not None:
            pair = {"real": recording.wave, "fake": copy}
            mcd = fidelity.mel_cepstral_distortion(**pair, f0=recording.f0, audio=self.audio)
            pesq = fidelity.pesq(**pair, sample_rate=rate)
        return Reading(
            seconds=len(speech) / rate,
            heard=self.recogniser(speech, rate) if self.recogniser else None,
            dnsmos_p808=self.naturalness(speech, rate),
            mcd=mcd,
            pesq=pesq,
            pitch=pitch,
        )

    def _say(self, case: Case, shift: int) -> tuple[Signal, Signal]:
        """The wave and its intended F0."""
        speaker, noise = self.speakers.index(case.row.speaker), self._noise(case, SPEAKING_NOISE)
        wave, f0 = self.synthesizer.say(case.pieces, speaker, noise, semitones=shift)
        return wave.numpy(), f0.numpy()

    def _reconstruct(self, case: Case) -> Signal:
        f0, speaker = case.recording.f0, self.speakers.index(case.row.speaker)
        wave, *pitch = map(torch.from_numpy, (case.recording.wave, continuous_f0(f0), f0 > 0))
        rebuilt = self.synthesizer.reconstruct(wave, Pitch(*pitch), speaker, self._noise(case, 1))
        return rebuilt.numpy()

    def _noise(self, case: Case, scale: float) -> Noise:
        # A seed for each sentence, or all would share the accidents of one intonation.
        return Noise.seeded(derive_seed(self.seed, case.row.text), self.synthesizer.device, scale)
