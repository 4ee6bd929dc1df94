"""The step and epoch limits of a run."""

from sifivits.config.schema import TrainConfig
from sifivits.data_utils.sampler import Position


def reached_limit(config: TrainConfig, position: Position) -> str | None:
    """The name of the step or epoch limit that the run has reached, if any."""
    if config.max_steps is not None and position.step >= config.max_steps:
        return "train.max_steps"
    if config.max_epochs is not None and position.epoch >= config.max_epochs:
        return "train.max_epochs"
    return None


def last_step(config: TrainConfig, position: Position, epoch_steps: int) -> int | None:
    """The step at which those limits are expected to stop the run."""
    ends = [config.max_steps] if config.max_steps is not None else []
    if config.max_epochs is not None:
        remaining = (config.max_epochs - position.epoch) * epoch_steps - position.batch
        ends.append(position.step + remaining)
    return min(ends, default=None)
