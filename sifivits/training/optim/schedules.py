"""The schedules of the learning rate and of the MAS options."""

import math

from sifivits.config.schema import AlignmentConfig, Config
from sifivits.data_utils.sampler import TrainProgress
from sifivits.modules.monotonic_alignment import MASOptions
from sifivits.training.budget import Plan

MAS_NOISE_DECAY = 2e-6  # for each step, as in VITS2


def learning_rate(
    config: Config, progress: TrainProgress, network: str = "G", plan: Plan | None = None
) -> float:
    schedule = config.schedule
    starts = {"D": schedule.waveform_adversarial_start, "DUR": schedule.duration_adversarial_start}
    own_step = max(0, progress.step - starts.get(network, 0) + 1)
    warmup = min(1, own_step / max(1, schedule.warmup_steps))
    if schedule.name == "exponential" or schedule.steps is None:
        decay = schedule.epoch_decay**progress.epoch
    else:
        share = min(1, progress.step / schedule.steps)
        if plan is not None:
            share = plan.cosine_share(progress.step, schedule.steps)
        cosine = 0.5 + 0.5 * math.cos(math.pi * share)
        decay = schedule.floor + (1 - schedule.floor) * cosine
    return config.optimizer.of(network).learning_rate * warmup * decay


def mas_options(config: AlignmentConfig, step: int) -> MASOptions:
    return MASOptions(
        noise=max(0.0, config.noise - MAS_NOISE_DECAY * step),
        guide=1 - step / config.guide_steps if step < config.guide_steps else 0.0,
    )
