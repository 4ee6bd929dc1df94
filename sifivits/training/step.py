"""One training step. It reads no value back from the device: its metrics stay there."""

import torch
from torch import Tensor

from sifivits.batch import Batch
from sifivits.commons import Noise
from sifivits.losses import feature_matching_loss, holding_total, least_squares
from sifivits.models.synthesizer import Reconstruction
from sifivits.training import schedule
from sifivits.training.objective import supervised_losses, worth_reporting
from sifivits.training.state import State
from sifivits.utils.seeds import derive_seed

Metrics = dict[str, Tensor]


def train_step(state: State, batch: Batch) -> Metrics:
    config, step = state.config, state.position.step
    # With no random state carried between steps, resuming has none to restore.
    torch.manual_seed(derive_seed(config.train.seed, "step", step, state.world.rank))
    state.full_batch = len(batch.speakers) == config.train.batch_size
    if state.compiled:
        torch.compiler.cudagraph_mark_step_begin()  # the last step's outputs may be overwritten
    with state.autocast():
        aids = schedule.alignment_aids(config.alignment, step)
        output = state.synthesizer.synced(batch, Noise(), aids)
    metrics: Metrics = {}
    if state.judging_durations:
        metrics |= update_duration_discriminator(state, output)
    if state.judging_waveforms:
        metrics |= update_waveform_discriminator(state, batch, output)
    metrics |= update_synthesizer(state, batch, output)
    state.scaler.update()
    return metrics


def update_duration_discriminator(state: State, output: Reconstruction) -> Metrics:
    learner, text = state.duration_discriminator, output.text
    aligned = output.durations[:, None].clamp(min=1).log()
    with state.autocast():
        real, fake = learner.synced(
            text=text.hidden.repeat(2, 1, 1),
            log_durations=torch.cat([aligned, output.predicted_log_durations.detach()]),
            mask=text.mask.repeat(2, 1, 1),
        ).chunk(2)
    loss = least_squares(real, target=1, mask=text.mask)
    loss = loss + least_squares(fake, target=0, mask=text.mask)
    norm = state.update(learner, loss)
    return {"loss/duration_discriminator": loss.detach(), "grad_norm/DUR": norm}


def update_waveform_discriminator(state: State, batch: Batch, output: Reconstruction) -> Metrics:
    learner = state.waveform_discriminator
    # As recorded: a shifted target has WORLD's own sound, which must not count as real.
    waves = torch.cat([batch.segment.recorded, output.segment.audio.detach()])
    with state.autocast():
        judgements = learner.synced(waves)
    parts = {}
    for name, judgement in judgements.items():
        real, fake = judgement.score.chunk(2)
        parts[f"discriminator_real/{name}"] = least_squares(real, target=1)
        parts[f"discriminator_fake/{name}"] = least_squares(fake, target=0)
    loss = torch.stack(list(parts.values())).sum()
    norm = state.update(learner, loss)
    return {"loss/discriminator": loss.detach(), "grad_norm/D": norm, **_detached(parts)}


def update_synthesizer(state: State, batch: Batch, output: Reconstruction) -> Metrics:
    named, parts = synthesizer_losses(state, batch, output)
    weighted = [getattr(state.config.loss, name) * loss for name, loss in named.items()]
    total = torch.stack(weighted).sum()
    norm = state.update(state.synthesizer, total)
    reported = {f"loss/{name}": x for name, x in worth_reporting(named, state.config).items()}
    return {"loss/generator": total.detach(), **reported, "grad_norm/G": norm, **_detached(parts)}


def synthesizer_losses(
    state: State, batch: Batch, output: Reconstruction
) -> tuple[Metrics, Metrics]:
    """Every loss by the name of its weight, and the adversarial one by sub-discriminator."""
    named, parts = supervised_losses(batch, output, state.config), {}
    if state.judging_durations:
        text = output.text
        predicted = holding_total(output.predicted_log_durations, text.mask)
        with state.autocast(), state.duration_discriminator.frozen() as judge_durations:
            score = judge_durations(text=text.hidden, log_durations=predicted, mask=text.mask)
        named["duration_adversarial"] = least_squares(score, target=1, mask=text.mask)
    if state.judging_waveforms:
        with state.autocast(), state.waveform_discriminator.frozen() as judge:
            # Two passes: in one batch, the backward pass would also run through the real half.
            real, fake = judge(batch.segment.audio), judge(output.segment.audio)
        parts = {f"adversarial/{name}": least_squares(fake[name].score, target=1) for name in fake}
        named["adversarial"] = torch.stack(list(parts.values())).sum()
        named["feature_matching"] = feature_matching_loss(
            real=[layer for judgement in real.values() for layer in judgement.features],
            fake=[layer for judgement in fake.values() for layer in judgement.features],
        )
    return named, parts


def _detached(metrics: Metrics) -> Metrics:
    return {name: value.detach() for name, value in metrics.items()}
