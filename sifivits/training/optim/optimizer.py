"""The optimiser of every network: Muon for weight matrices, and AdamW for the other parameters.

It skips an update on the device if its `found_inf` is set. The Muon in torch cannot do that, and
does not accept convolutions.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from sifivits.config.schema import OptimizerConfig

MOMENTUM = 0.9
# Thinner matrices have little to orthogonalise. Saved optimiser states rely on this split.
MIN_MATRIX_SIDE = 16
ADAMW_RMS = 0.2  # the RMS of a typical AdamW update, so that both learning rates are comparable
NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5
CPU_BATCH_ELEMENTS = 2**18  # a larger batch of matrices does not stay in the processor's cache


class MuonWithAdamW(torch.optim.Optimizer):
    # GradScaler then passes `found_inf` to the optimiser, and does not read it on the host.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        network: nn.Module,
        config: OptimizerConfig,
        gentle: Sequence[Tensor] = (),
        *,
        in_bf16: bool = False,
    ) -> None:
        """The rates of Muon and of the `gentle` weights follow the first group's learning rate."""
        self.config, self.in_bf16 = config, in_bf16
        self.names: dict[Tensor, str] = {x: name for name, x in network.named_parameters()}
        self.updates = muon_updates  # `State` puts it on the fast path
        others, matrices, gentle_set = list[Tensor](), list[Tensor](), set(gentle)
        embeddings = {x.weight for x in network.modules() if isinstance(x, nn.Embedding)}
        for weight in (param for param in network.parameters() if param not in gentle_set):
            wide = weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_MATRIX_SIDE
            uses_muon = config.muon_learning_rate and wide and weight not in embeddings
            (matrices if uses_muon else others).append(weight)
        groups = [{"params": group} for group in (others, matrices, list(gentle))]
        super().__init__(groups, {"lr": config.learning_rate, "betas": config.betas})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        others, matrices, gentle = (
            [weight for weight in group["params"] if weight.grad is not None]
            for group in self.param_groups
        )
        rate, overflowed = self.param_groups[0]["lr"], getattr(self, "found_inf", None)
        self._adamw(others, rate, overflowed)
        self._adamw(gentle, rate * self.config.gentle_factor, overflowed)
        if matrices:
            self._muon(matrices, rate * self.config.muon_factor, overflowed)

    def state_dict(self) -> dict[str, Any]:
        """The moments are stored by the name of each weight, so that the order does not matter."""
        groups = [x | {"params": [self.names[w] for w in x["params"]]} for x in self.param_groups]
        return {"state": {self.names[w]: x for w, x in self.state.items()}, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Only the moments are loaded. They are copied, so that their file does not stay mapped."""
        self.state.clear()  # first, so that the device never holds two sets of moments
        for weight, name in self.names.items():
            for kind, moment in state_dict["state"].get(name, {}).items():
                self.state[weight][kind] = moment.to(weight, copy=True)

    def _muon(self, matrices: list[Any], rate: float, overflowed: Tensor | None) -> None:
        batches = list(_batches(matrices))
        momenta = [self._buffers(batch, "momentum") for batch in batches]
        results = self.updates(
            batches,
            [[weight.grad for weight in batch] for batch in batches],
            momenta,
            rate=matrices[0].new_full((), rate),  # a graph holds only one value of a number
            weight_decay=self.config.weight_decay,
            overflowed=matrices[0].new_zeros(()) if overflowed is None else overflowed,
            in_bf16=self.in_bf16,
        )
        new_momenta, updates = zip(*results, strict=True)
        torch._foreach_copy_(list(chain(*momenta)), list(chain(*new_momenta)))
        torch._foreach_sub_(list(chain(*batches)), list(chain(*updates)))

    def _adamw(self, weights: list[Any], rate: float, overflowed: Tensor | None) -> None:
        for weight in weights:
            if "step" not in self.state[weight]:
                self.state[weight]["step"] = weight.new_zeros(())
        adamw(
            params=weights,
            grads=[weight.grad for weight in weights],
            exp_avgs=self._buffers(weights, "exp_avg"),
            exp_avg_sqs=self._buffers(weights, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=[self.state[weight]["step"] for weight in weights],
            fused=True,  # only the fused kernel can skip an update on the device
            found_inf=overflowed,
            amsgrad=False,
            beta1=self.config.betas[0],
            beta2=self.config.betas[1],
            lr=rate,
            weight_decay=self.config.weight_decay,
            eps=self.config.eps,
            maximize=False,
        )

    def _buffers(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]


def muon_updates(
    weights: list[list[Tensor]],
    gradients: list[list[Tensor]],
    momenta: list[list[Tensor]],
    *,
    rate: Tensor,
    weight_decay: float,
    overflowed: Tensor,
    in_bf16: bool,
) -> list[tuple[Tensor, Tensor]]:
    """For each batch of N weights, return the new momenta and the updates, both [N, ...]."""
    results = []
    for batch in zip(weights, gradients, momenta, strict=True):
        weight, gradient, momentum = map(torch.stack, batch)
        gradient = torch.where(overflowed > 0, momentum, gradient)
        momentum = momentum.lerp(gradient, 1 - MOMENTUM)
        nesterov = gradient.lerp(momentum, MOMENTUM)
        orthogonal = orthogonalised(nesterov.flatten(2), in_bf16=in_bf16)
        update = orthogonal.reshape(momentum.shape) * (ADAMW_RMS * max(orthogonal.shape[1:]) ** 0.5)
        update = update.add(weight, alpha=weight_decay) * (rate * (overflowed == 0))
        results.append((momentum, update))
    return results


def _batches(weights: list[Any]) -> Iterator[list[Any]]:
    """Yield weights that have the same shape, and so can be updated together."""
    by_shape: dict[tuple[int, ...], list[Tensor]] = {}
    for weight in weights:
        by_shape.setdefault(tuple(weight.shape), []).append(weight)
    for same in by_shape.values():
        size = max(1, CPU_BATCH_ELEMENTS // same[0].numel()) if same[0].is_cpu else len(same)
        for start in range(0, len(same), size):
            yield same[start : start + size]


def orthogonalised(matrices: Tensor, *, in_bf16: bool = False) -> Tensor:
    """Bring every singular value of `matrices` [N, rows, columns] near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, in_bf16=in_bf16).mT
    result = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # These steps need no more precision than bf16.
    result = result.bfloat16() if in_bf16 else result
    for linear, cubic, quintic in NEWTON_SCHULZ:
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result.float()
