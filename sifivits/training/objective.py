"""The synthesizer's losses that need no discriminator, shared by training and validation."""

from torch import Tensor

from sifivits import losses
from sifivits.batch import Batch
from sifivits.config.schema import Config
from sifivits.mel_processing import to_log_mel
from sifivits.models.synthesizer import Reconstruction
from sifivits.sifigan.residual import residual_loss


def supervised_losses(batch: Batch, output: Reconstruction, config: Config) -> dict[str, Tensor]:
    """Unweighted, and named as their weights are in the config's `loss` section."""
    audio, mask = config.audio, output.expanded.mask
    real, fake = batch.segment.audio, output.segment.audio
    named = {
        "mel": losses.mel_loss(
            real=real, fake=fake, audio=audio, extra_fft_sizes=config.loss.extra_mel_fft_sizes
        ),
        "residual": residual_loss(
            source=output.segment.source, real=real, f0=batch.segment.f0, audio=audio
        ),
        "latent_mel": losses.latent_mel_loss(
            real=to_log_mel(output.magnitude, audio), predicted=output.latent_mel, mask=mask
        ),
        "kl": losses.kl_loss(
            flowed=output.flowed,
            posterior_log_scale=output.posterior.log_scale,
            prior=output.expanded.prior,
            mask=mask,
        ),
        "duration": losses.duration_loss(
            aligned=output.durations[:, None].float(),
            log_predicted=output.predicted_log_durations,
            mask=output.text.mask,
        ),
        **losses.pitch_losses(batch.pitch, output.predicted_pitch, output.intonation, mask),
    }
    if output.latent_estimates is not None:
        named["latent_sampler"] = losses.latent_sampler_loss(
            output.latent_estimates, latent=output.posterior.mean, mask=mask
        )
    if config.loss.stft:
        named["stft"] = losses.stft_loss(real=real, fake=fake, fft_size=audio.fft_size)
    return named


def worth_reporting(named: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
    """Without the losses of weight 0. They are computed only because DDP wants every gradient."""
    return {name: loss.detach() for name, loss in named.items() if getattr(config.loss, name)}
