"""Everything that training changes: three networks, their optimisers, the EMA and the progress."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from sifivits.batch import map_tensors
from sifivits.checkpoint.files import FORMAT_VERSION, StateDict
from sifivits.config.schema import Config
from sifivits.data_utils.preprocess.cache import cache_folder
from sifivits.data_utils.sampler import TrainProgress
from sifivits.models.duration import DurationDiscriminator
from sifivits.models.synthesizer import Stages, Synthesizer, parameters_of
from sifivits.sifigan.discriminators import WaveformDiscriminator
from sifivits.training import adversarial
from sifivits.training.budget import Plan, saved_plan
from sifivits.training.cuda_graphs import WithWeights
from sifivits.training.device import captures_graphs, choose_kernels, choose_precision, has_bf16
from sifivits.training.distributed import DistContext
from sifivits.training.fast_path import FastPath, configure_compiler
from sifivits.training.optim.ema import EMA
from sifivits.training.optim.optimizer import MuonWithAdamW
from sifivits.training.optim.schedules import learning_rate
from sifivits.utils.errors import UserError
from sifivits.utils.seeds import derive_seed

INITIAL_LOSS_SCALE, MIN_LOSS_SCALE = 2.0**16, 1e-3  # 26 halvings apart

Network = TypeVar("Network", bound=nn.Module)


class DivergenceError(UserError):
    """The weights are no longer worth saving."""


class ModelAndOptimizer(Generic[Network]):
    """A network with its DDP wrapper and optimiser. Its name is the prefix of its checkpoints."""

    def __init__(
        self,
        name: str,
        network: Network,
        forward: Callable[..., Any],
        state: "State",
        gentle: Sequence[Tensor] = (),
    ) -> None:
        """`forward` is the pass through `network` that gives its weights their gradient."""
        config, dist = state.config, state.dist
        self.name, self.config = name, config.optimizer.of(name)
        self.network, self.forward = network.to(dist.device), forward
        self.parameters = list(network.parameters())
        self.ddp = _wrap_in_ddp(WithWeights(forward, network)) if dist.size > 1 else None
        in_bf16 = config.train.precision != "fp32" and has_bf16(dist.device)
        self.optimizer = MuonWithAdamW(network, self.config, gentle, in_bf16=in_bf16)
        self.optimizer.updates = state.fast(self.optimizer.updates)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run the forward pass, so that its gradient is averaged over the ranks."""
        return (self.forward if self.ddp is None else self.ddp)(*arguments, **options)

    def step(self, scaler: torch.amp.GradScaler, learning_rate: float) -> Tensor:
        """Take a step unless the gradient is not finite. Return its norm before clipping."""
        scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        if self.config.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip_norm, norm)
        if self.config.clip_value is not None:
            nn.utils.clip_grad_value_(self.parameters, self.config.clip_value)
        self.optimizer.param_groups[0]["lr"] = learning_rate
        if not scaler.is_enabled():  # an enabled scaler sets `found_inf` itself
            # All ranks have the same gradient by now, so they skip together without a message.
            vars(self.optimizer)["found_inf"] = norm.isfinite().logical_not().float()
        scaler.step(self.optimizer)
        return norm

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Inside this context, gradients pass through the network, but its weights get none."""
        self.network.requires_grad_(False)
        try:
            yield
        finally:
            self.network.requires_grad_(True)

    def state_dict(self) -> StateDict:
        return {
            "model": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "learning_rate": self.optimizer.param_groups[0]["lr"],
        }

    def load_state_dict(self, saved: StateDict) -> None:
        self.network.load_state_dict(saved["model"])
        self.optimizer.zero_grad()
        self.optimizer.load_state_dict(saved["optimizer"])


class State:
    def __init__(self, config: Config, dist: DistContext, *, symbols: int, speakers: int) -> None:
        self.config = config
        self.dist = dist
        self.progress = TrainProgress()
        self.plan: Plan | None = None  # only a run with a budget has one
        choose_kernels(config.train, dist.device)
        self.precision = choose_precision(config, dist.device)
        self.reset_scaler()

        self.micro_batches = config.train.accumulation  # more, if the batch does not fit in memory
        self.fast = fast = FastPath(
            captures=captures_graphs(config.train, dist.device), compiles=bool(config.train.compile)
        )
        self.has_fast_path = fast.enabled  # also after a fallback, which keeps the batches
        if fast.compiles:
            configure_compiler(cache_folder(config.data))

        torch.manual_seed(derive_seed(config.train.seed, "weights"))
        synthesizer = Synthesizer(config, symbols=symbols, speakers=speakers)
        for weight in parameters_of(synthesizer, config.finetune.freeze):
            weight.requires_grad_(False)
        autoencoder = synthesizer.autoencoder
        stages = Stages(
            fast(synthesizer.encode_clips, network=synthesizer),
            fast(autoencoder.decode_segment, network=autoencoder.vocoder, of_segments=True),
        )
        gentle = parameters_of(synthesizer, config.optimizer.gentle_parts)
        self.synthesizer = ModelAndOptimizer(
            "G", synthesizer, partial(synthesizer, stages=stages), self, gentle
        )
        self.ema = EMA(synthesizer) if config.train.average_decay else None

        waveform = WaveformDiscriminator(config.discriminator)
        loss = partial(adversarial.waveform_discriminator_loss, waveform)
        self.waveform_discriminator = ModelAndOptimizer(
            "D", waveform, fast(loss, network=waveform, of_segments=True), self
        )
        self.waveform_adversarial_losses = fast(
            partial(adversarial.waveform_adversarial_losses, waveform), of_segments=True
        )

        duration = DurationDiscriminator(config)
        self.duration_discriminator = ModelAndOptimizer(
            "DUR",
            duration,
            fast(partial(adversarial.duration_discriminator_loss, duration), network=duration),
            self,
        )
        self.duration_adversarial_loss: Callable[..., Tensor] = fast(
            partial(adversarial.duration_adversarial_loss, duration)
        )

    @property
    def trainables(self) -> dict[str, ModelAndOptimizer[Any]]:
        every = (self.synthesizer, self.waveform_discriminator, self.duration_discriminator)
        return {trainable.name: trainable for trainable in every}

    @property
    def use_waveform_gan(self) -> bool:
        return self.progress.step >= self.config.schedule.waveform_adversarial_start

    @property
    def use_duration_gan(self) -> bool:
        has_text = self.synthesizer.network.text_to_latent is not None
        return has_text and self.progress.step >= self.config.schedule.duration_adversarial_start

    def reset_scaler(self, scale: float = INITIAL_LOSS_SCALE) -> None:
        self.scaler = torch.amp.GradScaler(
            self.dist.device.type, init_scale=scale, enabled=self.precision == "fp16"
        )

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.dist.device.type, dtype, enabled=self.precision != "fp32")

    @contextmanager
    def gradient_sync(self, *, enabled: bool) -> Iterator[None]:
        """While it is disabled, DDP keeps each rank's gradients apart."""
        with ExitStack() as stack:
            for trainable in self.trainables.values():
                if trainable.ddp is not None and not enabled:
                    stack.enter_context(trainable.ddp.no_sync())
            yield

    @contextmanager
    def without_collectives(self) -> Iterator[None]:
        """Inside this context, the rank trains as if it were the only one."""
        dist, wrappers = self.dist, {one: one.ddp for one in self.trainables.values()}
        self.dist = DistContext(dist.device)
        for trainable in wrappers:
            trainable.ddp = None
        try:
            yield
        finally:
            self.dist = dist
            for trainable, ddp in wrappers.items():
                trainable.ddp = ddp

    def backward(self, loss: Tensor) -> None:
        # This is 1, or NaN if the loss is not finite. A NaN gradient makes the optimiser skip.
        nan_mask = 1 + 0 * loss.detach()
        self.scaler.scale(loss * nan_mask).backward()

    def optimizer_step(self, trainable: ModelAndOptimizer[Any]) -> Tensor:
        rate = learning_rate(self.config, self.progress, trainable.name, self.plan)
        return trainable.step(self.scaler, rate)

    def finish_step(self) -> None:
        self.scaler.update()
        if self.ema is not None and (decay := self.config.train.average_decay):
            self.ema.update(self.progress.step, decay)

    def ema_weights(self) -> AbstractContextManager[None]:
        """Inside this context, the synthesizer has the weights that the voice speaks with."""
        return nullcontext() if self.ema is None else self.ema.swapped_in()

    def state_dict(self) -> dict[str, StateDict]:
        """The content of the G, D and DUR files. It is a CPU copy that later steps leave alone."""
        step, epoch, batch = self.progress
        header = {"format_version": FORMAT_VERSION, "step": step, "iteration": epoch}
        files = {name: header | self.trainables[name].state_dict() for name in self.trainables}
        files["G"] |= {"batches_done": batch, "scaler": self.scaler.state_dict()}
        if self.ema is not None:
            files["G"]["average"] = self.ema.weights
        if self.plan is not None:
            files["G"]["plan"] = self.plan.model_dump()
        return map_tensors(files, lambda tensor: tensor.detach().to("cpu", copy=True))

    def load_state_dict(self, files: Mapping[str, StateDict]) -> None:
        for name, trainable in self.trainables.items():
            trainable.load_state_dict(files[name])
        saved = files["G"]
        self.progress = TrainProgress(saved["step"], saved["iteration"], saved["batches_done"])
        self.plan = saved_plan(saved) if self.config.train.budget_minutes else None
        if self.ema is not None:
            self.ema.load(saved.get("average"))
        self.reset_scaler()  # a step that failed halfway leaves the old scaler in that step
        if saved["scaler"]:
            self.scaler.load_state_dict(saved["scaler"])

    def require_healthy(self) -> None:
        """Stop a broken run, before its checkpoints replace the last good one."""
        if self.scaler.get_scale() < MIN_LOSS_SCALE:
            raise DivergenceError(
                f"By step {self.progress.step}, fp16 overflows at any loss scale, so updates are "
                "being skipped. Set train.precision to bf16 or fp32, and run again to continue "
                "from the last checkpoint."
            )
        for name, trainable in self.trainables.items():
            if not torch.stack([p.isfinite().all() for p in trainable.parameters]).all():
                raise DivergenceError(
                    f"The weights of {name} are not finite at step {self.progress.step}, and were "
                    "not saved. Lower optimizer.learning_rate or set optimizer.clip_norm, and run "
                    "again to continue from the last checkpoint."
                )


def _wrap_in_ddp(network: nn.Module) -> DistributedDataParallel:
    """Our buffers are constants, so no step broadcasts them. torch 2.13 renamed the flag."""
    parameters = inspect.signature(DistributedDataParallel).parameters
    flag = "forward_sync_buffers" if "forward_sync_buffers" in parameters else "broadcast_buffers"
    options: dict[str, Any] = {flag: False}
    return DistributedDataParallel(network, **options)
