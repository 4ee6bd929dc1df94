"""Gradient accumulation: a step's batch is split into micro-batches, whose gradients add up.

A loss is a mean over the frames or symbols of one micro-batch. Scaled by its share of them, the
micro-batches of all ranks give the mean over the whole batch, however much their lengths differ.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sifivits.batch import Batch
from sifivits.commons import Noise, sequence_mask
from sifivits.models.pitch import f0_weights
from sifivits.models.synthesizer import ForwardOutput
from sifivits.modules.spline import at_knots
from sifivits.training.distributed import DistContext
from sifivits.training.optim.schedules import mas_options
from sifivits.training.state import ModelAndOptimizer, State
from sifivits.utils.seeds import derive_seed

Metrics = dict[str, Tensor]

# What each loss is a mean over. The losses that are not listed are means over clips.
UNITS = ("all frames", "frames", "symbols", "pitched frames", "knots", "clips")
UNIT_OF_LOSS = {
    "latent_mel": "all frames",  # the other units leave out audio that has no text
    **dict.fromkeys(["kl", "latent_sampler", "voicing"], "frames"),
    **dict.fromkeys(["duration", "duration_adversarial", "duration_discriminator"], "symbols"),
    "pitch": "pitched frames",
    "intonation": "knots",
}


@dataclass(frozen=True)
class MicroBatch:
    batch: Batch
    index: int = 0
    is_last: bool = True
    loss_scales: Tensor | None = None  # [units]; None if this is the whole batch

    def scale(self, name: str, loss: Tensor) -> Tensor:
        if self.loss_scales is None:
            return loss
        return loss * self.loss_scales[UNITS.index(UNIT_OF_LOSS.get(name, "clips"))]

    def scale_all(self, losses: Metrics) -> Metrics:
        return {name: self.scale(name, loss) for name, loss in losses.items()}

    def update(self, state: State, trainable: ModelAndOptimizer[Any], loss: Tensor) -> Tensor:
        """Add the gradient. After the last micro-batch, step and return the norm. Before, 0."""
        if self.index == 0:
            trainable.optimizer.zero_grad()
        state.backward(loss)
        return state.optimizer_step(trainable) if self.is_last else loss.new_zeros(())


class ForwardPasses:
    """The synthesizer's outputs for each micro-batch of a step.

    The synthesizer must face discriminators that have seen the whole batch. With several
    micro-batches it therefore runs twice with the same noise, the first time without gradients.
    """

    def __init__(self, state: State, batch: Batch) -> None:
        self.state = state
        count = min(state.micro_batches, batch.prior_clips)
        self.micro_batches = split_batch(batch, count, state.dist)
        state.fast.start_step(micro_batches=len(self.micro_batches))
        first, *others = self.micro_batches
        self._only_pass = None if others else (first, self._forward(first))

    def for_discriminators(self) -> Iterator[tuple[MicroBatch, ForwardOutput]]:
        if self._only_pass or self.state.use_duration_gan or self.state.use_waveform_gan:
            yield from self._passes(with_gradients=False)

    def for_synthesizer(self) -> Iterator[tuple[MicroBatch, ForwardOutput]]:
        return self._passes(with_gradients=True)

    def _passes(self, *, with_gradients: bool) -> Iterator[tuple[MicroBatch, ForwardOutput]]:
        if self._only_pass:
            yield self._only_pass
            return
        for micro_batch in self.micro_batches:
            with self.state.gradient_sync(enabled=micro_batch.is_last):
                with torch.set_grad_enabled(with_gradients):
                    output = self._forward(micro_batch)
                yield micro_batch, output

    def _forward(self, micro_batch: MicroBatch) -> ForwardOutput:
        state, train, step = self.state, self.state.config.train, self.state.progress.step
        # No random state is carried from step to step, so resuming has none to restore.
        index = state.dist.rank * state.micro_batches + micro_batch.index
        torch.manual_seed(derive_seed(train.seed, "step", step, index))
        mas = mas_options(state.config.alignment, step)
        if state.has_fast_path:  # also after a fallback, which must draw the same noise
            mas = mas.as_tensors(mas_options(state.config.alignment, 0), state.dist.device)
        with state.autocast():
            return state.synthesizer(micro_batch.batch, Noise(), mas)


def split_batch(batch: Batch, count: int, dist: DistContext) -> list[MicroBatch]:
    if count == dist.size == 1:
        return [MicroBatch(batch)]
    batches = batch.split(count)
    units = torch.stack(list(map(_count_units, batches)))
    # DDP takes the mean over ranks, so the scales add up to the number of ranks.
    scales = units.clamp(min=1) * dist.size / dist.sum(units.sum(0)).clamp(min=1)
    return [MicroBatch(batches[i], i, i == count - 1, scales[i]) for i in range(count)]


def add_up(metrics: Iterable[Metrics]) -> Metrics:
    """Sum the metrics of all micro-batches, without their graphs."""
    totals: Metrics = {}
    for name, value in (item for values in metrics for item in values.items()):
        totals[name] = totals[name] + value.detach() if name in totals else value.detach()
    # Stacking copies the values out of the CUDA graphs' memory, which the next step overwrites.
    return dict(zip(totals, torch.stack(list(totals.values())).unbind(), strict=True))


def _count_units(batch: Batch) -> Tensor:
    mask = sequence_mask(batch.frame_lengths, batch.pitch.hz.shape[1])
    weights, frames = (x[: batch.prior_clips] for x in (f0_weights(batch.pitch, mask), mask))
    symbols = mask[:0] if batch.transcripts is None else batch.transcripts.lengths
    units = (mask, frames, symbols, weights, at_knots(weights, frames), mask[:, 0, 0])
    return torch.stack([values.sum().float() for values in units])
