"""`torch.compile` for the vocoder and the waveform discriminator, whose shapes are fixed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from sifivits.config.schema import TrainConfig
from sifivits.utils.fallback import WithFallback


def wants_compiling(config: TrainConfig, device: torch.device) -> bool:
    return device.type == "cuda" if config.compile is None else config.compile


def compile_for_training(
    network: nn.Module, name: str, usual_shape: Callable[[], bool], *, cuda_graphs: bool
) -> None:
    """In place, so its weights keep their names. Other shapes stay eager, and never recompile."""
    eager = network.forward
    # Without it, DDP would cut the graph at each of its buckets.
    torch._dynamo.config.optimize_ddp = False
    mode = "reduce-overhead" if cuda_graphs else None
    graph = torch.compile(eager, fullgraph=True, dynamic=False, mode=mode)

    def compiled(*arguments: Any, **options: Any) -> Any:
        # The backward pass is compiled now too, as there could be no falling back from within it.
        with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
            return graph(*arguments, **options)

    guarded = WithFallback(
        f"Compiling the {name}", fast=compiled, plain=eager, fatal=(torch.OutOfMemoryError,)
    )

    def forward(*arguments: Any, **options: Any) -> Any:
        return (guarded if network.training and usual_shape() else eager)(*arguments, **options)

    network.forward = forward
