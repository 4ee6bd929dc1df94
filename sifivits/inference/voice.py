"""A trained voice, which speaks any text at any pitch."""

import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sifivits.audio_files import write_audio
from sifivits.config.schema import SPEAKING_NOISE
from sifivits.inference.engine import Engine, Manner
from sifivits.inference.onnx_engine import OnnxEngine
from sifivits.text.dictionary import extended
from sifivits.text.reading import VoiceReader
from sifivits.text.symbols import SymbolTable
from sifivits.text.words import Word, words_of
from sifivits.utils.errors import UserError, did_you_mean, some_of

Location = str | os.PathLike[str]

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

    def save(self, path: Location) -> None:
        """Write 16-bit audio, as WAV or FLAC by the extension."""
        write_audio(Path(path), self.audio, self.sample_rate)


class Voice:
    """Make one with `Voice.load`."""

    def __init__(
        self,
        engine: Engine,
        *,
        device: str = "cpu",
        dictionary: Location | None = None,
        context_model: Location | None = None,
    ) -> None:
        card, reading = engine.card, engine.card.reading
        if context_model is not None:
            if reading.context_model is None:
                raise UserError(
                    "context_model: this voice has no contextual features. Leave it out."
                )
            reading = reading.model_copy(update={"context_model": os.fspath(context_model)})
        added = None if dictionary is None else Path(dictionary)
        self._engine = engine
        self._reader = VoiceReader(
            reading,
            SymbolTable(card.symbols),
            languages=card.languages,
            dictionary=extended(card.dictionary, added, reading),
            device=device,
        )
        self.speakers = tuple(card.speakers)
        self.sample_rate = card.sample_rate
        self.language, self.languages = reading.language, self._reader.languages

    @classmethod
    def load(
        cls,
        path: Location,
        *,
        device: str = "cpu",
        dictionary: Location | None = None,
        context_model: Location | None = None,
    ) -> "Voice":
        """Load a `.pth`, the newest one in a run folder, or an exported `.onnx`.

        Args:
            dictionary: A file whose entries are added to the voice's own.
            context_model: Where the encoder of its contextual features is, if that has moved.
        """
        engine = _load_engine(Path(path), device)
        return cls(engine, device=device, dictionary=dictionary, context_model=context_model)

    def say(
        self,
        text: str,
        *,
        speaker: str | int | None = None,
        pitch: float = 0.0,
        speed: float = 1.0,
        seed: int | None = None,
        noise: float = SPEAKING_NOISE,
        language: str | None = None,
    ) -> Speech:
        """Speak `text`, one sentence at a time.

        Args:
            speaker: A name from `speakers`, or its index. The default is the first.
            pitch: A shift in semitones.
            speed: 2 is twice as fast.
            seed: The same seed gives the same audio. Without one, each call differs.
            noise: How much the speech varies. 0 turns off every random input.
            language: One of `languages`. The default is `language`.
        """
        _check_ranges(pitch=pitch, speed=speed, noise=noise, seed=seed or 0)
        if pitch and not self._engine.card.follows_pitch:
            raise UserError(
                "pitch: a voice imported from Piper cannot follow a pitch until it is fine-tuned. "
                "Leave out the shift, or train with `-c finetune` and this voice as finetune.base."
            )
        manner = Manner(
            self._speaker_id(speaker), pitch, speed, noise, None if seed is None else int(seed)
        )
        audio, f0 = self._engine.say(self._reader.pieces(text, language), manner)
        return Speech(audio=audio, sample_rate=self.sample_rate, f0=f0)

    def read(self, text: str, *, language: str | None = None) -> list[Word]:
        """The symbols that a text becomes, word by word."""
        sentences = self._reader.sentences(text, language)
        return [word for each in sentences for word in words_of(each, self._reader.symbols)]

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


def _load_engine(path: Path, device: str) -> Engine:
    if path.suffix == ".onnx":
        return OnnxEngine.load(path, device)
    # Only here, so that an exported voice needs no torch.
    from sifivits.inference.loading import load_trained
    from sifivits.inference.torch_engine import TorchEngine

    return TorchEngine(load_trained(path, device))


def _check_ranges(**values: float) -> None:
    for name, value in values.items():
        low, high = RANGES[name]
        if not low <= value <= high:
            raise UserError(f"{name} is {value}. Give a number from {low} to {high}.")
