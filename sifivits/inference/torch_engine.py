"""Speaking from a checkpoint."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sifivits.commons import Noise
from sifivits.config.schema import DataConfig
from sifivits.inference.engine import CARD_VERSION, Card, Manner
from sifivits.inference.loading import Trained


class TorchEngine:
    def __init__(self, trained: Trained) -> None:
        self.synthesizer = trained.synthesizer
        audio, data = self.synthesizer.config.audio, self.synthesizer.config.data
        self.card = Card(
            format_version=CARD_VERSION,
            sample_rate=audio.sample_rate,
            hop_length=audio.hop_length,
            reading=DataConfig(
                frontend=data.frontend, language=data.language, phoneme_style=data.phoneme_style
            ),
            symbols=list(trained.symbols.symbols),
            speakers=trained.speakers,
            follows_pitch=not trained.imported,
        )

    def say(
        self, pieces: Sequence[Sequence[int]], manner: Manner
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        generator = torch.Generator(self.synthesizer.speakers.weight.device)
        generator.manual_seed(generator.seed() if manner.seed is None else manner.seed)
        noise = Noise(manner.noise, generator)
        audio, f0 = self.synthesizer.say(
            pieces, manner.speaker, noise, semitones=manner.semitones, speed=manner.speed
        )
        return audio.numpy(), f0.numpy()
