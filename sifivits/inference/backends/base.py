"""What a voice needs from the runtime of its networks. This module does not import torch."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.controls import NumpyControls
from sifivits.text.symbols import TokenSequence


class SynthesisOptions(NamedTuple):
    speaker: int = 0
    semitones: float = 0.0
    speed: float = 1.0
    noise: float = 0.0
    seed: int | None = None
    # A backend reads none of the fields below. They become its controls and its seed.
    style: int = 0
    style_strength: float = 1.0
    blend: NDArray[np.float32] | None = None  # [speakers], which replaces `speaker`
    intonation: float = 1.0
    formant: float = 0.0
    retakes: tuple[int, ...] = ()


class SynthesisResult(NamedTuple):
    audio: NDArray[np.float32]  # [frames * hop]
    durations: NDArray[np.int64]  # [ids], in frames
    f0: NDArray[np.float32]  # [frames], 0 where unvoiced


class Backend(Protocol):
    path: Path
    voice: VoiceMetadata

    def synthesize(
        self, tokens: TokenSequence, controls: NumpyControls, options: SynthesisOptions
    ) -> SynthesisResult:
        """Synthesise one token sequence. With a seed, the result depends only on the arguments."""
