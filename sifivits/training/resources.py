"""Whether the disk and the device's memory will do, found out before the first step."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from sifivits.batch import Batch
from sifivits.checkpoint_files import saved_steps
from sifivits.data_utils.sampler import Position
from sifivits.training.state import State
from sifivits.training.step import train_step
from sifivits.utils.errors import UserError

log = logging.getLogger(__name__)

REHEARSALS = 3  # the first makes the optimisers' moments, and the second records CUDA graphs


def set_bytes(state: State) -> int:
    """Of one checkpoint set, at most: the weights, two moments, and any average."""
    sizes = {name: sum(w.nbytes for w in each.parameters) for name, each in state.learners.items()}
    return 3 * sum(sizes.values()) + sizes["G"] * (state.average is not None)


def check_disk(state: State, folder: Path) -> None:
    train, size, free = state.config.train, set_bytes(state), shutil.disk_usage(folder).free
    facts = (
        f"{folder} has {free / 1e6:,.0f} MB free, and a checkpoint set takes {size / 1e6:,.0f} MB"
    )
    if free < size:
        raise UserError(f"{facts}. Free some space, or set run.root to another disk.")
    # A new set is written before an old one is removed.
    most = train.keep_checkpoints + 1 + (train.keep_best is not None)
    if free < size * (most - len(saved_steps(folder))):
        log.warning("%s. The run will stop if it cannot hold %d of them.", facts, most)


def rehearse(state: State, batch: Batch) -> None:
    """Steps with every discriminator at work that change nothing, but take all the memory."""
    schedule, position, scale = state.config.schedule, state.position, state.scaler.state_dict()
    start = max(schedule.waveform_adversarial_start, schedule.duration_adversarial_start)
    if start < (state.config.train.max_steps or start + 1):
        state.position = Position(max(start, position.step))
    state.rehearsing = True
    try:
        for _ in range(REHEARSALS):
            train_step(state, batch)
            state.scaler.load_state_dict(scale)
    finally:
        state.position, state.rehearsing = position, False


@contextmanager
def explaining_memory(mend: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(f"The device ran out of memory. {mend}, and run again.") from error
