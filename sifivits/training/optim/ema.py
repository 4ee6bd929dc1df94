"""The exponential moving average (EMA) of the synthesizer's weights, which synthesis uses."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class EMA:
    def __init__(self, network: nn.Module) -> None:
        self._live = {name: weight.detach() for name, weight in network.named_parameters()}
        self.weights = {name: weight.clone() for name, weight in self._live.items()}

    def update(self, step: int, decay: float) -> None:
        # The decay starts low, so that the random initial weights leave the average quickly.
        decay = min(decay, step / (step + 9))
        torch._foreach_lerp_(list(self.weights.values()), list(self._live.values()), 1 - decay)

    def load(self, weights: dict[str, Tensor] | None) -> None:
        """Load stored EMA weights. Without them, start from the network's current weights."""
        for name, weight in self.weights.items():
            weight.copy_((weights or self._live)[name])

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, averaged in zip(self._live.values(), self.weights.values(), strict=True):
            original = live.clone()
            live.copy_(averaged)
            averaged.copy_(original)
