"""The synthesizer's parts, by the names that settings use."""

from collections.abc import Iterable

from torch import nn

from sifivits.config.schema import Part

MODULES: dict[Part, tuple[str, ...]] = {
    "speakers": ("speakers",),
    "text_encoder": ("text_encoder",),
    "posterior_encoder": ("posterior_encoder", "latent_to_mel"),
    "flow": ("flow", "latent_sampler"),
    "duration_predictor": ("duration_predictor",),
    "pitch_predictor": ("pitch_predictor", "intonation"),
    "vocoder": ("vocoder", "envelope"),
}


def belongs_to(key: str, parts: Iterable[Part]) -> bool:
    """Whether the weight of this name lies in one of the parts."""
    return any(key.partition(".")[0] in MODULES[part] for part in parts)


def parameters_of(synthesizer: nn.Module, parts: Iterable[Part]) -> list[nn.Parameter]:
    return [weight for key, weight in synthesizer.named_parameters() if belongs_to(key, parts)]
