"""A trained voice, which speaks any text at any pitch."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sifivits.audio_files import write_audio
from sifivits.checkpoint_files import read_generator
from sifivits.commons import Noise
from sifivits.config.schema import Config
from sifivits.models.synthesizer import SPEAKING_NOISE, Synthesizer
from sifivits.text.frontends import make_frontend
from sifivits.text.sentences import cap_length, split_sentences
from sifivits.text.symbols import SymbolTable
from sifivits.utils.errors import UserError, did_you_mean, some_of

log = logging.getLogger(__name__)

RANGES = {"pitch": (-36, 36), "speed": (0.1, 10), "noise": (0, 3), "seed": (0, 2**63 - 1)}


@dataclass(frozen=True, eq=False)
class Speech:
    audio: NDArray[np.float32]  # [samples], between -1 and 1
    sample_rate: int
    f0: NDArray[np.float32]  # [frames], the pitch that the vocoder was given; 0 where unvoiced

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.sample_rate

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.audio, dtype=dtype, copy=copy)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write 16-bit audio, as WAV or FLAC by the extension."""
        write_audio(Path(path), self.audio, self.sample_rate)


class Voice:
    """Make one with `Voice.load`."""

    def __init__(
        self, synthesizer: Synthesizer, symbols: SymbolTable, speakers: Sequence[str]
    ) -> None:
        self.speakers = tuple(speakers)
        self.sample_rate = synthesizer.config.audio.sample_rate
        self.language = synthesizer.config.data.language
        self._synthesizer = synthesizer.eval()
        self._symbols = symbols
        self._frontend = make_frontend(synthesizer.config.data)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "cpu") -> "Voice":
        """Load a `G_*.pth`, or the newest one in a run folder."""
        _, checkpoint = read_generator(Path(path))
        symbols, speakers = SymbolTable(checkpoint["symbols"]), checkpoint["speakers"]
        config = Config.model_validate(checkpoint["config"])
        with torch.random.fork_rng(devices=[]):  # building the networks draws random weights
            synthesizer = Synthesizer(config, symbols=len(symbols), speakers=len(speakers))
        synthesizer.load_state_dict(checkpoint["model"])
        if str(device).partition(":")[0] not in ("cpu", "cuda"):  # the sine's phase needs float64
            raise UserError(f"device: {device} cannot be used. Try cpu or cuda.")
        try:
            synthesizer.to(device)
        except (AssertionError, RuntimeError) as error:  # a CPU build of torch asserts
            raise UserError(f"device: {device} cannot be used ({error}). Try cpu.") from error
        return cls(synthesizer, symbols, speakers)

    def say(
        self,
        text: str,
        *,
        speaker: str | int | None = None,
        pitch: float = 0.0,
        speed: float = 1.0,
        seed: int | None = None,
        noise: float = SPEAKING_NOISE,
    ) -> Speech:
        """Speak `text`, one sentence at a time.

        Args:
            speaker: A name from `speakers`, or its index. The default is the first.
            pitch: A shift in semitones.
            speed: 2 is twice as fast.
            seed: The same seed gives the same audio. Without one, each call differs.
            noise: How much the speech varies. 0 turns off every random input.
        """
        _check_ranges(pitch=pitch, speed=speed, noise=noise, seed=seed or 0)
        device = self._synthesizer.speakers.weight.device
        speaker_id = torch.tensor([self._speaker_id(speaker)], device=device)
        generator = torch.Generator(device)
        generator.manual_seed(generator.seed() if seed is None else int(seed))
        utterances = [
            self._synthesizer.speak(
                torch.tensor([self._symbols.encode(piece)], device=device),
                speaker_id,
                Noise(noise, generator),
                semitones=pitch,
                speed=speed,
            )
            for piece in self._pieces(text)
        ]
        return Speech(
            audio=torch.cat([utterance.audio for utterance in utterances]).cpu().numpy(),
            sample_rate=self.sample_rate,
            f0=torch.cat([utterance.f0 for utterance in utterances]).cpu().numpy(),
        )

    def _speaker_id(self, speaker: str | int | None) -> int:
        if speaker is None:
            return 0
        name = unicodedata.normalize("NFC", str(speaker))
        if name in self.speakers:
            return self.speakers.index(name)
        # Where speakers are named by numbers, an index would silently pick someone else.
        numbered = any(known.isdecimal() for known in self.speakers)
        if name.isdecimal() and not numbered and int(name) < len(self.speakers):
            return int(name)
        raise UserError(
            f"speaker: this voice has no {name!r}. It has {some_of(self.speakers)}."
            + did_you_mean(name, self.speakers)
        )

    def _pieces(self, text: str) -> list[list[str]]:
        if not text.strip():
            raise UserError("There is no text to speak. Give some.")
        sentences = [self._frontend(sentence) for sentence in split_sentences(text)]
        unknown = sorted({s for sentence in sentences for s in sentence if s not in self._symbols})
        known = ([s for s in sentence if s in self._symbols] for sentence in sentences)
        pieces = [p for sentence in known for p in cap_length(sentence) if "".join(p).strip()]
        listed = some_of(map(repr, unknown), limit=20)
        if not pieces:
            found = f"It does not know {listed}" if unknown else "It gives no symbols"
            raise UserError(
                f"This voice can speak nothing of the text. {found}. "
                "Write it like the voice's training transcripts."
            )
        if unknown:
            log.warning("This voice was not trained on %s, so they are left out.", listed)
        return pieces


def _check_ranges(**values: float) -> None:
    for name, value in values.items():
        low, high = RANGES[name]
        if not low <= value <= high:
            raise UserError(f"{name} is {value}. Give a number from {low} to {high}.")
