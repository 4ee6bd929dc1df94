"""One training step. It never waits for the device: its metrics stay there as tensors."""

from contextlib import closing

import torch
from torch import Tensor

from sifivits import losses
from sifivits.batch import Batch
from sifivits.models.duration import DurationDiscriminator
from sifivits.models.encoders import EncodedText
from sifivits.models.synthesizer import ForwardOutput
from sifivits.sifigan.discriminators import DiscriminatorOutput, WaveformDiscriminator
from sifivits.training.accumulation import ForwardPasses, Metrics, MicroBatch, add_up
from sifivits.training.state import State


def train_step(state: State, batch: Batch) -> Metrics:
    """Update the two discriminators, and then update the synthesizer against them."""
    metrics = []
    with closing(state.fast):
        passes = ForwardPasses(state, batch)
        for micro_batch, output in passes.for_discriminators():
            if state.use_duration_gan:
                metrics.append(update_duration_discriminator(state, micro_batch, output))
            if state.use_waveform_gan:
                metrics.append(update_waveform_discriminator(state, micro_batch, output))
        for micro_batch, output in passes.for_synthesizer():
            metrics.append(update_synthesizer(state, micro_batch, output))
    state.finish_step()
    return add_up(metrics)


def update_duration_discriminator(
    state: State, micro_batch: MicroBatch, output: ForwardOutput
) -> Metrics:
    text, aligned = output.text, output.durations[:, None].clamp(min=1).log()
    with state.autocast():
        real, fake = state.duration_discriminator(
            text=text.hidden.detach().repeat(2, 1, 1),
            log_durations=torch.cat([aligned, output.predicted_log_durations.detach()]),
            mask=text.mask.repeat(2, 1, 1),
        ).chunk(2)
    real_loss, fake_loss = losses.discriminator_loss(real=real, fake=fake, mask=text.mask)
    loss = micro_batch.scale("duration_discriminator", real_loss + fake_loss)
    norm = micro_batch.update(state, state.duration_discriminator, loss)
    return {"loss/duration_discriminator": loss, "grad_norm/DUR": norm}


def update_waveform_discriminator(
    state: State, micro_batch: MicroBatch, output: ForwardOutput
) -> Metrics:
    # The real half is as recorded. A pitch-shifted target has WORLD's artefacts, so it is not real.
    waves = torch.cat([micro_batch.batch.segment.recorded, output.segment.audio.detach()])
    with state.autocast():
        outputs = state.waveform_discriminator(waves, features=False)
    loss, terms = state.fast(waveform_discriminator_loss, of_segments=True)(outputs)
    loss, terms = micro_batch.scale("discriminator", loss), micro_batch.scale_all(terms)
    norm = micro_batch.update(state, state.waveform_discriminator, loss)
    return {"loss/discriminator": loss, "grad_norm/D": norm, **terms}


def update_synthesizer(state: State, micro_batch: MicroBatch, output: ForwardOutput) -> Metrics:
    named, terms = map(micro_batch.scale_all, synthesizer_losses(state, micro_batch.batch, output))
    weights = state.config.loss
    total = torch.stack([getattr(weights, name) * loss for name, loss in named.items()]).sum()
    norm = micro_batch.update(state, state.synthesizer, total)
    logged = {f"loss/{name}": loss for name, loss in losses.nonzero_losses(named, weights).items()}
    return {"loss/generator": total, **logged, "grad_norm/G": norm, **terms}


def synthesizer_losses(
    state: State, batch: Batch, output: ForwardOutput
) -> tuple[Metrics, Metrics]:
    """Return each loss by the name of its weight, and the adversarial loss by sub-discriminator."""
    config = state.synthesizer.network.config  # a budget replaces `state.config`, but not this
    named = state.fast(losses.segment_losses, of_segments=True)(
        batch.segment, output.segment, output.redrawn, config
    )
    # These are few operators, and a graph would keep a copy of every input for each shape.
    named |= losses.clip_losses(batch.pitch, output)
    terms = Metrics()
    if state.use_duration_gan:
        with state.autocast(), state.duration_discriminator.frozen() as discriminator:
            named["duration_adversarial"] = state.fast(duration_adversarial_loss)(
                discriminator, output.text, output.predicted_log_durations
            )
    if state.use_waveform_gan:
        with state.autocast(), state.waveform_discriminator.frozen() as discriminator:
            gan_losses, terms = state.fast(waveform_adversarial_losses, of_segments=True)(
                discriminator, real=batch.segment.audio, fake=output.segment.audio
            )
        named |= gan_losses
    return named, terms


def waveform_discriminator_loss(outputs: dict[str, DiscriminatorOutput]) -> tuple[Tensor, Metrics]:
    """Return the sum and its terms. The first half of each batch of scores is for real audio."""
    terms: Metrics = {}
    for name, (scores, _) in outputs.items():
        real, fake = scores.chunk(2)
        real_loss, fake_loss = losses.discriminator_loss(real=real, fake=fake)
        terms |= {f"discriminator_real/{name}": real_loss, f"discriminator_fake/{name}": fake_loss}
    return torch.stack(list(terms.values())).sum(), _detached(terms)


def duration_adversarial_loss(
    discriminator: DurationDiscriminator, text: EncodedText, log_durations: Tensor
) -> Tensor:
    predicted = losses.detach_total_duration(log_durations, text.mask)
    score = discriminator(text=text.hidden, log_durations=predicted, mask=text.mask)
    return losses.generator_loss(score, text.mask)


def waveform_adversarial_losses(
    discriminator: WaveformDiscriminator, *, real: Tensor, fake: Tensor
) -> tuple[Metrics, Metrics]:
    # Two passes, because in one batch the backward pass would also cover the real half.
    of_real, of_fake = discriminator(real), discriminator(fake)
    terms = {f"adversarial/{name}": losses.generator_loss(of_fake[name].score) for name in of_fake}
    named = {
        "adversarial": torch.stack(list(terms.values())).sum(),
        "feature_matching": losses.feature_matching_loss(
            real=[layer for result in of_real.values() for layer in result.features],
            fake=[layer for result in of_fake.values() for layer in result.features],
        ),
    }
    return named, _detached(terms)


def _detached(terms: Metrics) -> Metrics:
    """A graph would need a gradient for each output that is only logged."""
    return {name: term.detach() for name, term in terms.items()}
