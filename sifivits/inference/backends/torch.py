"""Running a checkpoint with torch, and what only its networks know about a speaker."""

import secrets
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from sifivits.batch import TextBatch
from sifivits.checkpoint.files import GeneratorCheckpoint, load_generator, wrap_weight_errors
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.commons import Gaussian, Noise
from sifivits.controls import NumpyControls, ProsodyControls
from sifivits.inference.backends.base import SynthesisOptions, SynthesisResult
from sifivits.inference.options import SpeakerWeights
from sifivits.models.speakers import Speaker, mix_median_f0
from sifivits.models.synthesizer import Synthesizer
from sifivits.text.symbols import TokenSequence, repeat_for_blanks
from sifivits.utils.errors import UserError

RANDOM_SENTENCES, RANDOM_SYMBOLS = 32, 40  # four times as many do not improve conversion


def build_synthesizer(voice: VoiceMetadata) -> Synthesizer:
    with torch.random.fork_rng(devices=[]):  # building the networks draws random weights
        return Synthesizer(voice.config, symbols=len(voice.symbols), speakers=len(voice.speakers))


@dataclass
class TorchBackend:
    path: Path
    voice: VoiceMetadata
    synthesizer: Synthesizer

    @classmethod
    def load(cls, location: Path, device: str = "cpu") -> "TorchBackend":
        """Load a `.pth`, or the newest checkpoint of a run folder."""
        return cls.of(load_generator(location), device)

    @classmethod
    def of(cls, checkpoint: GeneratorCheckpoint, device: str = "cpu") -> "TorchBackend":
        if str(device).partition(":")[0] not in ("cpu", "cuda"):  # the sine's phase needs float64
            raise UserError(f"device: {device} cannot be used. Try cpu or cuda.")
        synthesizer = build_synthesizer(checkpoint.voice)
        with wrap_weight_errors(checkpoint.path):
            synthesizer.load_state_dict(checkpoint.inference_weights)
        try:
            synthesizer.to(device)
        except (AssertionError, RuntimeError) as error:  # a CPU build of torch asserts
            raise UserError(f"device: {device} cannot be used ({error}). Try cpu.") from error
        return cls(checkpoint.path, checkpoint.voice, synthesizer.eval())

    @property
    def median_f0(self) -> torch.Tensor:
        """In Hz [speakers], or 0 where it is not known."""
        medians = [self.voice.median_f0.get(name, 0.0) for name in self.voice.speakers]
        return torch.tensor(medians, device=self.synthesizer.device)

    def synthesize(
        self, tokens: TokenSequence, controls: NumpyControls, options: SynthesisOptions
    ) -> SynthesisResult:
        self.voice.require_text()
        device = self.synthesizer.device
        chosen = np.eye(1, len(self.voice.speakers), options.speaker, np.float32)
        seed = secrets.randbits(63) if options.seed is None else options.seed
        noise = Noise.seeded(seed, device, options.noise)
        controls = controls if controls.blend.any() else controls._replace(blend=chosen)
        tensors = ProsodyControls(*(torch.tensor(row, device=device) for row in controls))
        audio, durations, f0, _ = self.synthesizer.infer(
            TextBatch.of([tokens]).to(device),
            self.synthesizer.embeddings.mix(tensors.blend, tensors.style),
            noise,
            semitones=options.semitones,
            stretch=1 / options.speed,
            controls=tensors,
            median_f0=mix_median_f0(tensors.blend, self.median_f0),
        )
        return SynthesisResult(*(tensor.cpu().numpy() for tensor in (audio, durations, f0)))

    def embed(self, speaker: SpeakerWeights) -> Speaker:
        weights = torch.tensor(speaker, device=self.synthesizer.device)
        return self.synthesizer.embeddings.mix(weights.float()[None])

    def prior_bank(self, speaker: SpeakerWeights) -> Gaussian:
        """The speaker's priors [1, latent, sounds] of sounds that are the same for everyone."""
        synthesizer, embedded = self.synthesizer, self.embed(speaker)
        if synthesizer.mixture_prior is not None:
            return synthesizer.mixture_prior(embedded.vector)
        prior = synthesizer.text_side.encode(self._random_text(RANDOM_SENTENCES), embedded).prior
        return Gaussian(*(values.transpose(0, 1).flatten(1)[None] for values in prior))

    def speaking_hz(self, speaker: SpeakerWeights) -> float:
        """The median F0 of a speaker's training clips. For a blend, it is the geometric mean."""
        indices = np.flatnonzero(speaker).tolist()
        return float(np.prod([self._speaking_hz(x) ** float(speaker[x]) for x in indices]))

    def _speaking_hz(self, index: int) -> float:
        """If the voice has no record of the median, the pitch predictor estimates it."""
        name = self.voice.speakers[index]
        if stored := self.voice.median_f0.get(name):
            return stored
        speaker = self.embed(np.eye(len(self.voice.speakers), dtype=np.float32)[index])
        f0 = self.synthesizer.infer(self._random_text(1), speaker, Noise(0)).f0
        if not f0.any():
            raise UserError(f"{name} has no voiced speech yet. Train the voice for longer.")
        return float(f0[f0 > 0].median())

    def _random_text(self, sentences: int) -> TextBatch:
        self.voice.require_text()
        config, table = self.voice.config.model, self.voice.symbol_table
        embedding = self.synthesizer.text_side.text_encoder.tones
        trained = [] if embedding is None else embedding.weight.any(1).nonzero()[:, 0].tolist()
        random, sequences = np.random.default_rng(0), []
        for symbols in random.choice(table.phonemes, (sentences, RANDOM_SYMBOLS)).tolist():
            ids, tones = table.encode(symbols), random.choice([0, *trained], RANDOM_SYMBOLS)
            language = int(random.integers(len(config.languages or ()) or 1))
            context = np.zeros((len(ids), config.context_channels or 0), np.float16)
            tones = repeat_for_blanks([0, *tones, 0]).tolist()
            sequences.append(TokenSequence(ids, tones, language, context))
        return TextBatch.of(sequences).to(self.synthesizer.device)
