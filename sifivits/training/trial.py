"""Trial steps before training: fitting the batch to the memory, and checking the fast path.

The trials use no collectives, so one rank can fail or compile for long without blocking another.
They leave the weights, the optimisers and the random streams of the run as they were.
"""

import gc
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sifivits.batch import Batch
from sifivits.data_utils.loader import BatchDataset
from sifivits.data_utils.sampler import BucketSampler, TrainProgress
from sifivits.data_utils.shapes import Shape
from sifivits.training.guards import is_out_of_memory
from sifivits.training.state import State
from sifivits.training.step import train_step

log = logging.getLogger(__name__)

# The first step allocates the optimisers' moments, the second records CUDA graphs, and the third
# replays them.
TRIAL_STEPS = 3
# These allow for bf16, and for dropout masks that differ with a tensor's memory layout.
LOSS_RTOL, LOSS_ATOL, GRADIENT_RTOL = 0.1, 0.02, 0.5
TRIAL_LOSS_SCALE = 64.0  # low, because a gradient that overflows in fp16 cannot be compared


class TrialResult(NamedTuple):
    losses: dict[str, float]
    gradients: dict[str, Tensor]  # one flat CPU tensor for each network, in bf16 to save memory


def trial_batches(dataset: BatchDataset, sampler: BucketSampler) -> list[Batch]:
    """A full batch of each shape that can have one, the longest first. Then the largest other."""
    train, lengths, batches = sampler.config, sampler.frames, list[Batch]()
    order = np.argsort(-lengths, kind="stable")
    for shorter, shape in itertools.pairwise([Shape(0, 0), *dataset.shapes]):
        is_possible = (
            lengths[lengths > shorter.frames].min() * train.batch_size <= train.frame_budget
        )
        if is_possible and len(sampler.pool) > (train.batch_size - 1) * sampler.parts:
            clips = np.resize(
                order[lengths[order] <= shape.frames], train.batch_size * train.accumulation
            )
            batches.insert(0, dataset.collate(clips.tolist(), seed=0))
    smaller = sampler.largest_smaller_batch()
    return [*batches, dataset.collate(smaller, seed=0)] if smaller else batches


def run_trials(state: State, batches: Sequence[Batch]) -> None:
    """Choose `state.micro_batches`, and turn the fast path off unless it works on every rank.

    `batches` come from `trial_batches`. All compiling happens here, so no later step waits for it.
    """
    train = state.config.train
    splits = [count for count in range(1, train.batch_size + 1) if train.batch_size % count == 0]
    for split in splits:
        state.micro_batches, fits, problem = train.accumulation * split, True, None
        try:
            problem = _try_batches(state, batches)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            fits = False
        if not any(state.dist.any(not fits)):
            break
        state.fast.reset()
        _free_memory(state)
    else:
        raise torch.OutOfMemoryError("Even one clip at a time does not fit.")
    if split > 1:
        log.info(
            "A batch of %d does not fit in memory, so gradient accumulation splits it into %d "
            "parts. The update stays the same.",
            *(train.batch_size, split),
        )
    if problem := next(filter(None, state.dist.gather(problem)), None):
        log.warning("Training uses the slower plain step, because the compiled step %s.", problem)
        state.fast.disable()
        _free_memory(state)


def disagreement(*, fast: TrialResult, plain: TrialResult) -> str | None:
    """Skip what is not finite on the plain path, because fp16 overflows in its first steps."""
    for name, expected in plain.losses.items():
        found = fast.losses[name]
        tolerance = LOSS_ATOL + LOSS_RTOL * abs(expected)
        if math.isfinite(expected) and not abs(found - expected) <= tolerance:
            return f"gives {found:.4g} for {name}, where the plain step gives {expected:.4g}"
    for name, gradient in plain.gradients.items():
        difference = (fast.gradients[name].float() - gradient).norm()
        error = float(difference / gradient.float().norm().clamp(min=1e-12))
        if gradient.isfinite().all() and not error <= GRADIENT_RTOL:
            return f"gives a gradient for {name} that differs from the plain one by {error:.0%}"
    return None


def _try_batches(state: State, batches: Sequence[Batch]) -> str | None:
    """Return what is wrong with the fast path, if anything is."""
    size = state.config.train.batch_size * state.config.train.accumulation
    full = [batch for batch in batches if len(batch.audio) == size]
    # The plain steps come first, because they cannot use the memory that CUDA graphs reserve.
    plain = [_trial(state, batch, fast=False) for batch in full]
    problem = _try_fast_path(state, full, plain) if state.fast.enabled else None
    if problem:
        state.fast.reset()
    for smaller in batches[len(full) :]:  # in training, such a batch runs beside those graphs
        _free_memory(state)
        _trial(state, smaller, fast=False)
    return problem


def _try_fast_path(
    state: State, batches: Sequence[Batch], plain: Sequence[TrialResult]
) -> str | None:
    _free_memory(state)
    for number, (batch, expected) in enumerate(zip(batches, plain, strict=True), start=1):
        log.info("Compiling for shape %d of %d, which takes minutes.", number, len(batches))
        try:
            if problem := disagreement(fast=_trial(state, batch, fast=True), plain=expected):
                return problem
        except Exception as error:  # compilers raise errors of every kind
            if isinstance(error, RuntimeError) and is_out_of_memory(error):
                raise
            return f"fails ({type(error).__name__}: {str(error).strip()[:300]})"
    return None


def _trial(state: State, batch: Batch, *, fast: bool) -> TrialResult:
    """Take each step from the same weights, and return the last, in which CUDA graphs replay."""
    with _restoring(state) as restore_weights:
        state.fast.enabled = fast
        for _ in range(TRIAL_STEPS):
            restore_weights()
            metrics = train_step(state, batch)
        gradients = {
            name: torch.cat(parts).bfloat16()
            for name, trainable in state.trainables.items()
            if (
                parts := [
                    p.grad.flatten().cpu() for p in trainable.parameters if p.grad is not None
                ]
            )
        }
        losses = {name: float(metrics[name]) for name in metrics if name.startswith("loss/")}
        return TrialResult(losses, gradients)


@contextmanager
def _restoring(state: State) -> Iterator[Callable[[], None]]:
    """Train alone and with each discriminator that the run will use. Then put everything back."""
    schedule, before, enabled = state.config.schedule, state.state_dict(), state.fast.enabled
    starts = (schedule.waveform_adversarial_start, schedule.duration_adversarial_start)
    reached = [start for start in starts if start < (state.config.train.max_steps or math.inf)]
    state.progress = TrainProgress(max([state.progress.step, *reached]))
    state.reset_scaler(TRIAL_LOSS_SCALE)

    def restore_weights() -> None:
        for name, trainable in state.trainables.items():
            trainable.network.load_state_dict(before[name]["model"])

    try:
        with state.without_collectives():
            yield restore_weights
    finally:
        state.fast.enabled = enabled
        state.load_state_dict(before)


def _free_memory(state: State) -> None:
    gc.collect()  # a caught exception's frames still hold their tensors
    if state.dist.device.type == "cuda":
        torch.cuda.empty_cache()
