"""The optimisers, and the schedules of the learning rate and of the MAS options.

Each optimiser skips an update on the device if its `found_inf` is set.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sifivits.config.schema import AlignmentConfig, Config, OptimizerConfig
from sifivits.data_utils.sampler import TrainProgress
from sifivits.modules.monotonic_alignment import MASOptions
from sifivits.training.budget import Plan
from sifivits.training.optim.muon import MuonWithAdamW


def make_optimizer(
    network: nn.Module,
    config: OptimizerConfig,
    gentle: Sequence[Tensor] = (),
    *,
    in_bf16: bool = False,
) -> torch.optim.Optimizer:
    if config.muon_learning_rate is not None:
        factor = config.muon_learning_rate / config.learning_rate
        return MuonWithAdamW(network, config, muon_factor=factor, gentle=gentle, in_bf16=in_bf16)
    gentle_set = set(gentle)
    others = [weight for weight in network.parameters() if weight not in gentle_set]
    groups: list[dict[str, Any]] = [
        {"params": others},
        {"params": list(gentle), "factor": config.gentle_factor},
    ]
    options = config.model_dump(include={"betas", "eps", "weight_decay"})
    options["lr"] = config.learning_rate
    if config.name == "radam":
        on_gpu = others[0].is_cuda  # on a GPU, the step count must be on the device too
        return SkippingRAdam(groups, decoupled_weight_decay=True, capturable=on_gpu, **options)
    # The fused optimiser skips an update on the device. The plain one would wait for the device.
    return (torch.optim.AdamW if config.name == "adamw" else torch.optim.Adam)(
        groups, fused=True, **options
    )


class SkippingRAdam(torch.optim.RAdam):
    """Torch has no fused RAdam, so this class skips an update by taking it and undoing it."""

    # GradScaler then passes `found_inf` to the optimiser, and does not read it on the host.
    _step_supports_amp_scaling = True

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = [w for group in self.param_groups for w in group["params"] if w.grad is not None]
        before = [
            {"weight": weight.clone(), **{key: x.clone() for key, x in self.state[weight].items()}}
            for weight in weights
        ]
        super().step()
        skipped = getattr(self, "found_inf", weights[0].new_zeros(())) > 0
        for weight, old in zip(weights, before, strict=True):
            for key, value in {"weight": weight, **self.state[weight]}.items():
                value.copy_(torch.where(skipped, old.get(key, 0), value))


def learning_rate(
    config: Config, progress: TrainProgress, network: str = "G", plan: Plan | None = None
) -> float:
    schedule = config.schedule.of(network)
    starts = {"D": schedule.waveform_adversarial_start, "DUR": schedule.duration_adversarial_start}
    start = starts.get(network, 0) if schedule.warmup_from == "network" else 0
    warmup = min(1, max(0, progress.step - start + 1) / max(1, schedule.warmup_steps))
    if schedule.name == "multistep":
        decay = schedule.factor ** sum(
            progress.step >= milestone for milestone in schedule.milestones or ()
        )
    elif schedule.name == "exponential" or schedule.steps is None:
        decay = schedule.epoch_decay**progress.epoch
    else:
        share = min(1, progress.step / schedule.steps)
        if plan is not None and schedule.steps == config.schedule.steps:
            share = plan.cosine_share(progress.step, schedule.steps)
        cosine = 0.5 + 0.5 * math.cos(math.pi * share)
        decay = schedule.floor + (1 - schedule.floor) * cosine
    return config.optimizer.of(network).learning_rate * warmup * decay


def mas_options(config: AlignmentConfig, step: int) -> MASOptions:
    return MASOptions(
        noise=max(0.0, config.noise - config.noise_decay * step),
        guide=1 - step / config.guide_steps if step < config.guide_steps else 0.0,
    )
