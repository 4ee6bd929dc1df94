"""The training step as research scripts take it, for `speed.py` to time beside ours.

It is eager and float32, passes real and fake through the discriminator apart, leaves that unfrozen
for the generator, has unfused AdamW optimisers, and searches for the alignment on the host.
"""

from unittest.mock import patch

import torch
from torch import Tensor

from sifivits.batch import Batch
from sifivits.commons import Noise
from sifivits.config.schema import Config
from sifivits.losses import detach_total_duration, feature_matching_loss, lsgan_loss
from sifivits.modules import monotonic_alignment
from sifivits.modules.monotonic_alignment import search
from sifivits.training.accumulation import MicroBatch
from sifivits.training.distributed import DistContext
from sifivits.training.optim.schedules import mas_options
from sifivits.training.state import ModelAndOptimizer, State
from sifivits.utils.seeds import derive_seed


class Unfused(torch.optim.AdamW):
    def step(self) -> None:
        del self.found_inf  # only the fused one can skip on the device
        super().step()


def plain_state(config: Config, dist: DistContext, **sizes: int) -> State:
    train = config.train.model_copy(update={"precision": "fp32", "compile": False})
    state = State(config.model_copy(update={"train": train}), dist, **sizes)
    torch.backends.cudnn.allow_tf32 = True  # as torch has it unless told otherwise
    settings = config.optimizer.model_dump(include={"betas", "eps", "weight_decay"})
    for trainable in state.trainables.values():
        trainable.optimizer = Unfused(trainable.parameters, **settings)
    return state


def _search_on_host(scores: Tensor, **lengths: Tensor) -> Tensor:
    return search(scores.cpu(), **{name: x.cpu() for name, x in lengths.items()}).to(scores.device)


def plain_step(state: State, batch: Batch) -> None:
    config, step = state.config, state.progress.step
    torch.manual_seed(derive_seed(config.train.seed, "step", step, 0))
    with patch.object(monotonic_alignment, "search", _search_on_host):
        mas = mas_options(config.alignment, step)
        output = state.synthesizer.network(batch, Noise(), mas)
    text, fake = output.alignment, output.audio
    predicted = text.predicted_log_durations
    discriminator = state.waveform_discriminator.network

    def duration_loss(log_durations: Tensor, target: int) -> Tensor:
        network = state.duration_discriminator.network
        score = network(text=text.hidden, log_durations=log_durations, mask=text.mask)
        return lsgan_loss(score, target=target, mask=text.mask)

    def update(trainable: ModelAndOptimizer, *losses: Tensor) -> None:
        MicroBatch(batch).update(state, trainable, torch.stack(losses).sum())

    aligned = text.durations[:, None].clamp(min=1).log()
    update(
        state.duration_discriminator,
        duration_loss(aligned, 1),
        duration_loss(predicted.detach(), 0),
    )
    update(
        state.waveform_discriminator,
        *(
            lsgan_loss(each.score, target=1)
            for each in discriminator(batch.segment.recorded).values()
        ),
        *(lsgan_loss(each.score, target=0) for each in discriminator(fake.detach()).values()),
    )
    of_real, of_fake = discriminator(batch.segment.audio).values(), discriminator(fake).values()
    named = output.losses | {
        "duration_adversarial": duration_loss(detach_total_duration(predicted, text.mask), 1),
        "adversarial": sum(lsgan_loss(each.score, target=1) for each in of_fake),
        "feature_matching": feature_matching_loss(
            real=[layer for each in of_real for layer in each.features],
            fake=[layer for each in of_fake for layer in each.features],
        ),
    }
    update(state.synthesizer, *(getattr(config.loss, name) * x for name, x in named.items()))
