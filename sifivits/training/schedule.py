"""What changes as a run goes on. Each is a function of the position alone, so it has no state."""

import math

from sifivits.config.schema import AlignmentConfig, Config
from sifivits.data_utils.sampler import Position
from sifivits.modules.monotonic_alignment import Aids


def learning_rate(config: Config, position: Position, network: str = "G") -> float:
    schedule = config.schedule.of(network)
    warmup = min(1, (position.step + 1) / max(1, schedule.warmup_steps))
    if schedule.name == "multistep":
        decay = schedule.factor ** sum(position.step >= at for at in schedule.milestones or ())
    elif schedule.name == "exponential" or schedule.steps is None:
        decay = schedule.epoch_decay**position.epoch
    else:
        wave = 0.5 + 0.5 * math.cos(math.pi * min(1, position.step / schedule.steps))
        decay = schedule.floor + (1 - schedule.floor) * wave
    return config.optimizer.of(network).learning_rate * warmup * decay


def alignment_aids(config: AlignmentConfig, step: int) -> Aids:
    return Aids(
        noise=max(0.0, config.noise - config.noise_decay * step),
        guide=1 - step / config.guide_steps if step < config.guide_steps else 0.0,
    )
