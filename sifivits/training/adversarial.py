"""The losses that pass through a discriminator. Each one can be captured in a CUDA graph."""

import torch
from torch import Tensor

from sifivits import losses
from sifivits.losses import Losses
from sifivits.models.duration import DurationDiscriminator
from sifivits.models.text_to_latent import Alignment
from sifivits.sifigan.discriminators import WaveformDiscriminator


def duration_discriminator_loss(
    discriminator: DurationDiscriminator, alignment: Alignment
) -> Tensor:
    aligned = alignment.durations[:, None].clamp(min=1).log()
    real, fake = discriminator(
        text=alignment.hidden.repeat(2, 1, 1),
        log_durations=torch.cat([aligned, alignment.predicted_log_durations]),
        mask=alignment.mask.repeat(2, 1, 1),
    ).chunk(2)
    real_loss, fake_loss = losses.discriminator_loss(real=real, fake=fake, mask=alignment.mask)
    return real_loss + fake_loss


def waveform_discriminator_loss(
    discriminator: WaveformDiscriminator, *, real: Tensor, fake: Tensor
) -> tuple[Tensor, Losses]:
    """Return the sum, and its terms by sub-discriminator. The waves are [B, samples]."""
    terms: Losses = {}  # torch.compile cannot trace a call of the alias
    for name, (scores, _) in discriminator(torch.cat([real, fake])).items():
        of_real, of_fake = scores.chunk(2)
        real_loss, fake_loss = losses.discriminator_loss(real=of_real, fake=of_fake)
        terms |= {f"discriminator_real/{name}": real_loss, f"discriminator_fake/{name}": fake_loss}
    return torch.stack(list(terms.values())).sum(), _detached(terms)


def duration_adversarial_loss(discriminator: DurationDiscriminator, alignment: Alignment) -> Tensor:
    predicted = losses.detach_total_duration(alignment.predicted_log_durations, alignment.mask)
    score = discriminator(text=alignment.hidden, log_durations=predicted, mask=alignment.mask)
    return losses.generator_loss(score, alignment.mask)


def waveform_adversarial_losses(
    discriminator: WaveformDiscriminator, *, real: Tensor, fake: Tensor
) -> tuple[Losses, Losses]:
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


def _detached(terms: Losses) -> Losses:
    """A graph would need a gradient for each output that is only logged."""
    return {name: term.detach() for name, term in terms.items()}
