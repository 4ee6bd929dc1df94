"""The first phase of fine-tuning an imported voice that comes without a posterior encoder.

The imported voice speaks the corpus's texts. The encoder then learns to predict that voice's latent
from its audio.
"""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sifivits.batch import TextBatch
from sifivits.checkpoint.files import load_checkpoint, save_weights
from sifivits.commons import Noise, gather_time
from sifivits.config.schema import OptimizerConfig
from sifivits.inference.backends.torch import TorchBackend
from sifivits.mel_processing import spectrogram, to_log_mel
from sifivits.models.posterior_input import spectrogram_input
from sifivits.models.synthesizer import Synthesizer
from sifivits.text.symbols import TokenSequence
from sifivits.training.finetune.base import WORK_FOLDER
from sifivits.training.optim.optimizer import MuonWithAdamW
from sifivits.training.setup import RunSetup
from sifivits.utils.files import short_hash
from sifivits.utils.seeds import derive_seed
from sifivits.utils.terminal import progress_bar

log = logging.getLogger(__name__)

FRAMES_PER_STEP = 75  # of speech to synthesise: about six minutes for 400 steps
MAX_FRAMES = 300_000
BATCH_SIZE, SEGMENT_FRAMES = 16, 48
OPTIMIZER = OptimizerConfig(learning_rate=3e-3, muon_learning_rate=6e-3)
WARMUP_STEPS, SAVE_INTERVAL = 20, 100
# The corpus will have another level and another vocal tract length than the base.
LOG_GAINS, LOG_WARPS = (-1.0, 1.5), (-0.25, 0.15)


class BaseSpeech(NamedTuple):
    """Many sentences, concatenated."""

    audio: Tensor  # [frames * hop]
    latent: Tensor  # [latent, frames]


class PosteriorFit:
    def __init__(self, synthesizer: Synthesizer, setup: RunSetup, base: Path) -> None:
        self.synthesizer, self.setup, self.base = synthesizer, setup, base
        autoencoder = synthesizer.autoencoder
        self.networks = nn.ModuleList([autoencoder.posterior_encoder, autoencoder.latent_to_mel])
        self.path = setup.folder / WORK_FOLDER / "posterior.pth"

    def run(self, should_stop: Callable[[], bool]) -> bool:
        """Train or resume the encoder in place, and save it. Return whether it is finished."""
        steps, task_key = self.setup.config.finetune.posterior_steps, self._task_key()
        optimizer = MuonWithAdamW(self.networks, OPTIMIZER)
        done = self._resume(optimizer, task_key)
        if done == steps:
            return True
        log.info("The base has no posterior encoder. Fitting one, from step %d of %d.", done, steps)
        if (speech := self._synthesize(should_stop)) is None:
            return False
        with progress_bar() as bar:
            task = bar.add_task("Fitting the posterior", total=steps, completed=done, note="")
            stopping = False
            while done < steps and not stopping:
                torch.manual_seed(derive_seed(self.setup.config.train.seed, "posterior", done))
                factor = min((done + 1) / WARMUP_STEPS, 1 - done / steps)
                optimizer.param_groups[0]["lr"] = OPTIMIZER.learning_rate * factor
                optimizer.zero_grad()
                loss = _loss(self.synthesizer, speech, len(self.setup.voice.speakers))
                loss.backward()
                optimizer.step()
                done, stopping = done + 1, should_stop()
                bar.advance(task)
                if stopping or done == steps or done % SAVE_INTERVAL == 0:
                    state = {
                        "model": self.networks.state_dict(),
                        "optimizer": optimizer.state_dict(),
                    }
                    save_weights(self.path, state | {"step": done, "task": task_key})
                    log.info("posterior step %d/%d  loss %.3f", done, steps, loss.item())
        return done == steps

    def load_result(self) -> None:
        self.networks.load_state_dict(load_checkpoint(self.path)["model"])

    def _task_key(self) -> str:
        """Everything that the result depends on."""
        config = self.setup.config
        shapes = (config.audio, config.model.posterior, config.model.speaker_channels)
        tuning = (config.finetune.posterior_steps, config.finetune.parts, config.train.seed)
        return repr((short_hash(self.base), self.setup.fingerprint, shapes, tuning))

    def _resume(self, optimizer: torch.optim.Optimizer, task_key: str) -> int:
        """Return the number of steps that are already done."""
        if not self.path.exists():
            return 0
        saved = load_checkpoint(self.path)
        if saved["task"] != task_key:
            log.info("%s was made with other settings, so it is fitted again.", self.path)
            return 0
        self.networks.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        return saved["step"]

    def _synthesize(self, should_stop: Callable[[], bool]) -> BaseSpeech | None:
        """The speech is the same every time, so resuming needs no copy of it."""
        config, clips, device = self.setup.config, self.setup.train.clips, self.synthesizer.device
        base = TorchBackend.load(self.base, str(device))
        symbols = base.voice.symbol_table
        torch.manual_seed(derive_seed(config.train.seed, "posterior's speech"))
        wanted = min(config.finetune.posterior_steps * FRAMES_PER_STEP, MAX_FRAMES)
        order, sentences, frames = torch.randperm(len(clips)).tolist(), list[BaseSpeech](), 0
        with progress_bar() as bar:
            task = bar.add_task("Synthesising with the base", total=wanted, note="")
            while frames < wanted:
                if should_stop():
                    return None
                clip = clips[order[len(sentences) % len(order)]]
                tokens = TokenSequence.plain(symbols.encode(symbols.known(clip.sentence).symbols))
                speaker_id = torch.randint(len(base.voice.speakers), [1], device=device)
                speaker = base.synthesizer.embeddings(speaker_id)
                output = base.synthesizer.infer(TextBatch.of([tokens]).to(device), speaker, Noise())
                sentences.append(BaseSpeech(output.audio, output.latent))
                frames += output.latent.shape[1]
                bar.update(task, completed=frames)
        return BaseSpeech(*(torch.cat(parts, dim=-1) for parts in zip(*sentences, strict=True)))


def _loss(synthesizer: Synthesizer, speech: BaseSpeech, speakers: int) -> Tensor:
    """The negative log-likelihood of the latent for each channel, plus the auxiliary mel loss."""
    audio, device = synthesizer.config.audio, speech.audio.device
    latents = speech.latent.unfold(1, SEGMENT_FRAMES, 1).transpose(0, 1)
    waves = speech.audio.unfold(0, SEGMENT_FRAMES * audio.hop_length, audio.hop_length)
    starts = torch.randint(len(latents), [BATCH_SIZE], device=device)
    latent, magnitude = latents[starts], spectrogram(waves[starts], audio)

    speaker = synthesizer.embeddings(torch.randint(speakers, [BATCH_SIZE], device=device)).vector
    mask, kind = torch.ones_like(latent[:, :1]), synthesizer.config.model.posterior.input
    features = spectrogram_input(_augment(magnitude), kind, audio).features
    mean, log_scale = synthesizer.autoencoder.posterior_encoder(features, mask, speaker.detach())
    nll = log_scale + 0.5 * ((latent - mean) / log_scale.exp()).square()
    mel = synthesizer.autoencoder.latent_mel_loss(latent, to_log_mel(magnitude, audio), mask)
    return nll.mean() + 0.5 * math.log(2 * math.pi) + mel


def _augment(magnitude: Tensor) -> Tensor:
    """Apply a random gain and vocal tract length perturbation (VTLP) to [B, bins, frames]."""
    clips, bins, _ = magnitude.shape
    gain, warp = (
        magnitude.new_empty(clips, 1).uniform_(*limits).exp() for limits in (LOG_GAINS, LOG_WARPS)
    )
    sources = (torch.arange(bins, device=magnitude.device) / warp).round().long()
    return gain[..., None] * gather_time(magnitude.mT, sources.clamp(max=bins - 1)).mT
