"""Optimisers by name. Each skips an update on the device if its `found_inf` is set."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sifivits.config.schema import OptimizerConfig
from sifivits.training.muon import MuonWithAdamW


def make_optimizer(
    network: nn.Module, config: OptimizerConfig, gentle: Sequence[Tensor] = ()
) -> torch.optim.Optimizer:
    if config.muon_learning_rate is not None:
        factor = config.muon_learning_rate / config.learning_rate
        return MuonWithAdamW(network, config, muon_factor=factor, gentle=gentle)
    apart = set(gentle)
    others = [weight for weight in network.parameters() if weight not in apart]
    groups: list[dict[str, Any]] = [
        {"params": others},
        {"params": list(gentle), "factor": config.gentle_factor},
    ]
    shared = config.model_dump(include={"betas", "eps", "weight_decay"})
    shared["lr"] = config.learning_rate
    if config.name == "radam":
        on_gpu = others[0].is_cuda  # where it must keep its step count too
        return SkippingRAdam(groups, decoupled_weight_decay=True, capturable=on_gpu, **shared)
    # Fused: it skips on the device, where the plain one would ask.
    return (torch.optim.AdamW if config.name == "adamw" else torch.optim.Adam)(
        groups, fused=True, **shared
    )


class SkippingRAdam(torch.optim.RAdam):
    """torch has no fused RAdam, so a skipped update is taken and then undone."""

    _step_supports_amp_scaling = True  # so GradScaler hands over `found_inf`, and does not read it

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
