"""Speaking from a checkpoint."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sifivits.commons import Noise
from sifivits.inference.engine import CARD_VERSION, Card, Manner
from sifivits.inference.loading import Trained
from sifivits.text.symbols import Piece


class TorchEngine:
    def __init__(self, trained: Trained) -> None:
        self.synthesizer = trained.synthesizer
        config = self.synthesizer.config
        audio, model = config.audio, config.model
        self.card = Card(
            format_version=CARD_VERSION,
            sample_rate=audio.sample_rate,
            hop_length=audio.hop_length,
            reading=config.data.reading(),
            symbols=list(trained.symbols.symbols),
            speakers=trained.speakers,
            follows_pitch=not trained.imported,
            tones=bool(model.tones),
            languages=list(model.languages or ()),
            context_channels=model.context_channels or 0,
            dictionary=trained.dictionary,
        )

    def say(
        self, pieces: Sequence[Piece], manner: Manner
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        generator = torch.Generator(self.synthesizer.speakers.weight.device)
        generator.manual_seed(generator.seed() if manner.seed is None else manner.seed)
        noise = Noise(manner.noise, generator)
        audio, f0 = self.synthesizer.say(
            pieces, manner.speaker, noise, semitones=manner.semitones, speed=manner.speed
        )
        return audio.numpy(), f0.numpy()
