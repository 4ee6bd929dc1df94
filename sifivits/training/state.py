"""Everything that training changes: three networks, their optimisers, a scaler and a position."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sifivits.config.schema import Config, OptimizerConfig
from sifivits.data_utils.sampler import Position
from sifivits.models.duration import DurationDiscriminator
from sifivits.models.parts import parameters_of
from sifivits.models.synthesizer import Synthesizer
from sifivits.sifigan.discriminators import WaveformDiscriminator
from sifivits.training.compiling import compile_for_training, wants_compiling
from sifivits.training.muon import MuonWithAdamW
from sifivits.training.schedule import learning_rate
from sifivits.training.world import World, choose_precision
from sifivits.utils.errors import UserError
from sifivits.utils.seeds import derive_seed

LEAST_LOSS_SCALE = 1e-3  # 26 more halvings than doublings from where it starts

Network = TypeVar("Network", bound=nn.Module)


class Learner(Generic[Network]):
    """A network and its optimiser."""

    def __init__(
        self,
        network: Network,
        config: OptimizerConfig,
        world: World,
        muon_rate: float | None = None,
        gentle: Sequence[Tensor] = (),
    ) -> None:
        self.config = config
        self.network = network.to(world.device)
        self.parameters = list(network.parameters())
        # Calls through this average the gradients over ranks.
        self.synced: nn.Module = DistributedDataParallel(network) if world.size > 1 else network
        self.optimizer = _optimizer(network, config, muon_rate, gentle)

    def update(self, loss: Tensor, scaler: torch.amp.GradScaler, learning_rate: float) -> Tensor:
        """Take one step down `loss`, and return the gradient's true norm before clipping."""
        self.optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        if self.config.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip_norm, norm)
        if self.config.clip_value is not None:
            nn.utils.clip_grad_value_(self.parameters, self.config.clip_value)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group.get("factor", 1)
        scaler.step(self.optimizer)
        return norm

    @contextmanager
    def frozen(self) -> Iterator[Network]:
        """The bare network, through which gradients pass without being kept."""
        self.network.requires_grad_(False)
        try:
            yield self.network
        finally:
            self.network.requires_grad_(True)

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "learning_rate": self.optimizer.param_groups[0]["lr"],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["model"])
        # The moments come from the file, but betas and the like from today's config.
        moments = {"state": saved["optimizer"]["state"]}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | moments)


def _optimizer(
    network: nn.Module, config: OptimizerConfig, muon_rate: float | None, gentle: Sequence[Tensor]
) -> torch.optim.Optimizer:
    if muon_rate is not None:
        return MuonWithAdamW(
            network, config, muon_factor=muon_rate / config.learning_rate, gentle=gentle
        )
    apart = set(gentle)
    others = [weight for weight in network.parameters() if weight not in apart]
    groups: list[dict[str, Any]] = [
        {"params": others},
        {"params": list(gentle), "factor": config.gentle_factor},
    ]
    # Fused: it skips an overflowed fp16 update on the device, where the plain one would ask.
    return torch.optim.AdamW(
        groups,
        lr=config.learning_rate,
        betas=config.betas,
        eps=config.eps,
        weight_decay=config.weight_decay,
        fused=True,
    )


class State:
    def __init__(self, config: Config, world: World, *, symbols: int, speakers: int) -> None:
        self.config = config
        self.world = world
        self.position = Position()
        self.precision = choose_precision(config.train, world.device)
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=self.precision == "fp16")

        torch.manual_seed(derive_seed(config.train.seed, "weights"))
        synthesizer = Synthesizer(config, symbols=symbols, speakers=speakers)
        waveform = WaveformDiscriminator(config.discriminator)
        duration = DurationDiscriminator(config)
        for weight in parameters_of(synthesizer, config.finetune.freeze):
            weight.requires_grad_(False)
        gentle = parameters_of(synthesizer, config.optimizer.gentle_parts)
        self.synthesizer = Learner(
            synthesizer, config.optimizer, world, config.optimizer.muon_learning_rate, gentle
        )
        self.waveform_discriminator = Learner(waveform, config.optimizer, world)
        self.duration_discriminator = Learner(duration, config.optimizer, world)
        if world.device.type == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = config.train.tf32
            torch.backends.cudnn.allow_tf32 = config.train.tf32
        self.compiled = wants_compiling(config.train, world.device)
        self.full_batch = False  # of the step under way
        if self.compiled:
            compile_for_training(synthesizer.vocoder, "the vocoder", lambda: self.full_batch)
            compile_for_training(waveform, "the discriminator", lambda: self.full_batch)

    @property
    def learners(self) -> dict[str, Learner[Any]]:
        """By the prefix of their checkpoint files."""
        return {
            "G": self.synthesizer,
            "D": self.waveform_discriminator,
            "DUR": self.duration_discriminator,
        }

    @property
    def judging_waveforms(self) -> bool:
        return self.position.step >= self.config.schedule.waveform_adversarial_start

    @property
    def judging_durations(self) -> bool:
        return self.position.step >= self.config.schedule.duration_adversarial_start

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.world.device.type, dtype, enabled=self.precision != "fp32")

    def update(self, learner: Learner[Any], loss: Tensor) -> Tensor:
        return learner.update(loss, self.scaler, learning_rate(self.config, self.position))

    def require_healthy(self) -> None:
        """Stop a run whose next saves would push out the last good checkpoint."""
        if self.scaler.get_scale() < LEAST_LOSS_SCALE:
            raise UserError(
                f"By step {self.position.step}, fp16 overflows at any loss scale, so updates are "
                "being skipped. Set train.precision to bf16 or fp32, and run again to continue "
                "from the last checkpoint."
            )
        for name, learner in self.learners.items():
            if not torch.stack([p.isfinite().all() for p in learner.parameters]).all():
                raise UserError(
                    f"The weights of {name} are not finite at step {self.position.step}, and were "
                    "not saved. Lower optimizer.learning_rate or set optimizer.clip_norm, and run "
                    "again to continue from the last checkpoint."
                )
