"""Validation: whole clips, one at a time, with noise that is the same every time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sifivits.batch import Batch
from sifivits.commons import Noise
from sifivits.config.schema import SPEAKING_NOISE, Config
from sifivits.data_utils.collate import collate
from sifivits.data_utils.dataset import ClipDataset
from sifivits.models.synthesizer import Reconstruction, Synthesizer
from sifivits.training.objective import supervised_losses, worth_reporting
from sifivits.training.state import State
from sifivits.utils.seeds import derive_seed


@dataclass(frozen=True)
class Sample:
    """One clip to look at and listen to, on the CPU."""

    text: str
    waves: dict[str, Tensor]  # [samples] of the recording, its reconstruction, and speech from text
    durations: dict[str, Tensor]  # [symbols], found and predicted
    f0: dict[str, Tensor]  # [frames], real and predicted along the found alignment


def validate(state: State, clips: ClipDataset) -> tuple[dict[str, float], list[Sample]]:
    """Means over every rank's frames (symbols, for durations), and the main rank's samples."""
    config, world = state.config, state.world
    # The main rank takes the clips that are shown, and all ranks share the rest.
    shown = min(config.train.eval_samples, len(clips))
    own = list(range(shown + world.rank, len(clips), world.size))
    measured, samples = [], []
    with evaluating(state.synthesizer.network) as synthesizer:
        for index in [*range(shown), *own] if world.is_main else own:
            seed = derive_seed(config.train.seed, "validation", index)
            noise = Noise.seeded(seed, world.device)
            batch = collate([clips[index]], config, seed=seed, whole=True).to(world.device)
            output = synthesizer(batch, noise)
            measured.append(_measure(batch, output, config))
            if index < shown:
                text = clips.clips[index].row.text
                samples.append(_sample(text, synthesizer, batch, output, noise))
    measured = [figures for part in world.gather(measured) for figures in part]
    means = {}
    for name in measured[0]:
        values, counts = zip(*(figures[name] for figures in measured), strict=True)
        means[f"val/{name}"] = float(np.average(values, weights=counts))
    return means, samples


@contextmanager
def evaluating(synthesizer: Synthesizer) -> Iterator[Synthesizer]:
    try:
        with torch.no_grad():
            yield synthesizer.eval()
    finally:
        synthesizer.train()


def _measure(batch: Batch, output: Reconstruction, config: Config) -> dict[str, tuple[float, int]]:
    """Each figure of one clip, with the count that it is a mean over."""
    frames, symbols = int(batch.frame_lengths), int(batch.symbol_lengths)
    losses = worth_reporting(supervised_losses(batch, output, config), config)
    figures = {
        name: (float(loss), symbols if name == "duration" else frames)
        for name, loss in losses.items()
    }
    predicted_frames = float(output.predicted_log_durations.exp().clamp(min=1).sum())
    return figures | {"length_ratio": (predicted_frames / frames, frames)}


def _sample(
    text: str, synthesizer: Synthesizer, batch: Batch, output: Reconstruction, noise: Noise
) -> Sample:
    spoken = synthesizer.speak(batch.script, batch.speakers, noise.scaled(SPEAKING_NOISE))
    return Sample(
        text=text,
        waves={
            "recording": batch.audio[0].cpu(),
            "reconstruction": output.segment.audio[0].cpu(),
            "from_text": spoken.audio.cpu(),
        },
        durations={"found": output.durations[0].cpu(), "predicted": spoken.durations.cpu()},
        f0={
            "real": batch.pitch.raw[0].cpu(),
            "predicted": output.predicted_pitch.pitch().raw[0].cpu(),
        },
    )
