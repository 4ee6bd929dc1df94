"""Another trainer's voice, in the one form to which the reader of each format maps it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor

from sifivits.checkpoint.provenance import Provenance
from sifivits.config.schema import DEFAULT_NOISE_SCALE
from sifivits.text.symbols import BLANK, END, START
from sifivits.utils.errors import UserError

TEXT_TABLE, SPEAKER_TABLE = "enc_p.emb.weight", "emb_g.weight"


class UnsupportedVoiceError(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"{path} cannot be imported: {reason}. "
            "Use another voice, such as piper:en_US-ljspeech-medium."
        )


class Decoder(BaseModel):
    """What the shapes of HiFi-GAN's weights do not show, under the keys of VITS's config."""

    upsample_rates: list[PositiveInt]
    resblock_dilation_sizes: list[Annotated[list[PositiveInt], Field(min_length=1)]]


class SourceSpeech(NamedTuple):
    audio: NDArray[np.float32]  # [samples]
    durations: NDArray[np.int64]  # [ids], in frames


@dataclass(kw_only=True)
class Source:
    path: Path  # of the weights
    name: str
    provenance: Provenance
    # Of G and of D, by their names in the original VITS, with weight norm folded.
    weights: dict[str, Tensor]
    decoder: Decoder
    settings: dict[str, Any]  # our keys for the sample rate, the spectrogram and the front end
    symbols: dict[str, int]  # the row of each in the text table. Several may share a row
    speakers: dict[str, int] = field(default_factory=dict)  # only those that have a name
    noise_scale: float = DEFAULT_NOISE_SCALE
    duration_noise_scale: float = 0.8
    length_scale: float = 1.0
    # Only a graph can be run. It speaks rows of the text table as one speaker, without noise.
    run: Callable[[Sequence[int], int], SourceSpeech] | None = None
    used: set[str] = field(default_factory=set)  # the weights that `tensor` has returned

    @property
    def has_speakers(self) -> bool:
        return SPEAKER_TABLE in self.weights

    @property
    def has_posterior(self) -> bool:
        return "enc_q.pre.weight" in self.weights

    @property
    def has_discriminator(self) -> bool:
        return any(name.startswith("discriminators.") for name in self.weights)

    def tensor(self, name: str) -> Tensor:
        if name not in self.weights:
            raise UnsupportedVoiceError(self.path, f"it lacks the weight {name} of VITS")
        self.used.add(name)
        return self.weights[name]

    def series(self, pattern: str, step: int = 1) -> list[Tensor]:
        """Return the weights that match a pattern such as `dec.ups.{}.weight`, counting from 0."""
        found = [self.tensor(pattern.format(0))]
        while (name := pattern.format(step * len(found))) in self.weights:
            found.append(self.weights[name])
        return found


def vits_symbols(rows: Iterable[tuple[str, int]]) -> dict[str, int]:
    """VITS reads single characters, and its blank is row 0, even if a letter has that row too."""
    marks = dict.fromkeys([BLANK, START, END], 0)
    return marks | {symbol: row for symbol, row in rows if len(symbol) == 1}


def vits_layout(*, add_blank: bool) -> dict[str, Any]:
    """Unlike Piper, VITS has no start and no end mark."""
    return {"model.text_encoder.reads": "no_ends" if add_blank else "symbols"}
