"""Speaking from a checkpoint."""

import secrets

import torch

from sifivits.batch import Script
from sifivits.commons import Noise
from sifivits.direction import Direction, Rows
from sifivits.inference.engine import CARD_VERSION, Card, Manner, Performer, Take
from sifivits.inference.loading import Trained
from sifivits.text.symbols import Piece


class TorchEngine:
    def __init__(self, trained: Trained) -> None:
        self.trained, self.synthesizer = trained, trained.synthesizer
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

    def begin(self, manner: Manner) -> Performer:
        device = self.synthesizer.device
        seed = secrets.randbits(63) if manner.seed is None else manner.seed
        noise = Noise.seeded(seed, device, manner.noise)

        def perform(piece: Piece, direction: Rows) -> Take:
            spoken = self.synthesizer.speak(
                Script.of([piece]).to(device),
                torch.tensor([manner.speaker], device=device),
                noise,
                semitones=manner.semitones,
                speed=manner.speed,
                direction=Direction(*(torch.tensor(each, device=device) for each in direction)),
            )
            return Take(*(x.cpu().numpy() for x in (spoken.audio, spoken.durations, spoken.f0)))

        return perform
