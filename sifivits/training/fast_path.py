"""The fast path of the step: `torch.compile`, with CUDA graphs on a GPU.

A function of whole clips is compiled for each padded shape, and the others once. With variable
shapes, Inductor compiles again at thresholds of its own, which could stall a run at any step.
"""

import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MAX_VERSIONS = 64  # of one function: for each shape, with and without gradients


class FastPath:
    """`fast(function)` is compiled during a full batch, and is otherwise the function itself."""

    def __init__(self, *, enabled: bool, device: torch.device) -> None:
        self.is_requested = self.enabled = enabled
        self._on_gpu = device.type == "cuda"
        self._is_active = self._cuda_graphs = False
        self._compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.reset()

    def reset(self) -> None:
        """Free all graphs, and the memory that they hold."""
        self._compiled.clear()
        if self.enabled:
            torch.compiler.reset()
            torch._dynamo.config.optimize_ddp = False  # it would cut the graph at each DDP bucket
            torch._dynamo.config.recompile_limit = MAX_VERSIONS
            # As on the plain path. Otherwise the gradients of float32 parts would be autocast.
            torch._functorch.config.backward_pass_autocast = "off"
            warnings.filterwarnings("ignore", "Torchinductor does not support code generation for")

    def disable(self) -> None:
        self.reset()
        self.is_requested = self.enabled = False

    def start_step(self, *, is_full: bool, micro_batches: int) -> None:
        """A smaller batch stays on the plain path, because it would need another compilation."""
        self._is_active = self.enabled and is_full
        # With several micro-batches, a replay would overwrite the gradient so far.
        self._cuda_graphs = self._on_gpu and micro_batches == 1
        if self._is_active:
            torch.compiler.cudagraph_mark_step_begin()  # the last step's outputs may now be reused

    def close(self) -> None:
        """End the step. Validation and other callers always get the plain path."""
        self._is_active = False

    def __call__(
        self, function: Callable[Arguments, Result], *, mutates: bool = False
    ) -> Callable[Arguments, Result]:
        """A function that `mutates` its arguments cannot be a CUDA graph."""
        if torch.compiler.is_compiling() or not self._is_active:
            return function
        if function not in self._compiled:
            options: dict[str, Any] = {
                "triton.cudagraphs": self._cuda_graphs and not mutates,
                "fallback_random": True,  # the plain path's random numbers, for the comparison
            }
            self._compiled[function] = torch.compile(
                function, fullgraph=True, dynamic=False, options=options
            )
        return self._compiled[function]

    def wrap(self, network: nn.Module, method: str) -> None:
        """Work in place, so that DDP stays outside the graph and the weights keep their names."""
        plain = getattr(network, method)
        setattr(network, method, lambda *arguments, **options: self(plain)(*arguments, **options))
