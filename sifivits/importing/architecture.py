"""The config whose networks have the sizes of a source's weights."""

import math
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sifivits.config.keys import flatten, unflatten
from sifivits.config.parsing import read_tree
from sifivits.config.schema import Config, PeriodDiscriminatorConfig
from sifivits.importing.source import SPEAKER_TABLE, Source, UnsupportedVoiceError
from sifivits.utils.errors import some_of

ADDITIONS = Path(__file__).with_name("additions.yaml")
DENSE_FACTORS = [0.25, 0.5, 1, 4, 8]  # a decoder with fewer stages takes the last ones


def config_of(source: Source) -> Config:
    settings = dict(flatten(read_tree(ADDITIONS))) | source.settings | _text_side(source)
    settings |= _vocoder(source)
    if source.has_posterior:
        settings |= _posterior(source, settings["audio.hop_length"])
    else:
        settings["audio.win_length"] = None  # the source's window may not fit our FFT size
    if source.has_discriminator:
        settings |= _discriminator(source)
    try:
        return Config.model_validate(unflatten(settings))
    except ValidationError as error:
        keys = some_of(".".join(map(str, detail["loc"])) for detail in error.errors())
        raise UnsupportedVoiceError(source.path, f"its value of {keys} is not supported") from error


def _text_side(source: Source) -> dict[str, Any]:
    expansions = source.series("enc_p.encoder.ffn_layers.{}.conv_1.weight")
    inner, width, kernel = expansions[0].shape
    _, offsets, head_width = source.tensor("enc_p.encoder.attn_layers.0.emb_rel_k").shape
    settings = {
        "model.latent_channels": len(source.tensor("enc_p.proj.weight")) // 2,
        "model.text_encoder.channels": width,
        "model.text_encoder.feed_forward_channels": inner,
        "model.text_encoder.layers": len(expansions),
        "model.text_encoder.heads": width // head_width,
        "model.text_encoder.window": offsets // 2,
        "model.text_encoder.kernel_size": kernel,
        "model.posterior.channels": width,
        "model.flow.couplings": len(source.series("flow.flows.{}.pre.weight", step=2)),
        **_wavenet(source, "model.flow", "flow.flows.0"),
    }
    if settings["model.flow.channels"] % 2:  # the attention that we add has two heads
        settings["model.flow.heads"] = 1
    if source.has_speakers:
        settings["model.speaker_channels"] = source.tensor(SPEAKER_TABLE).shape[1]
    return settings


def _wavenet(source: Source, section: str, owner: str) -> dict[str, int]:
    gates = source.series(f"{owner}.enc.in_layers.{{}}.weight")
    _, channels, kernel = gates[0].shape
    sizes = {"channels": channels, "layers": len(gates), "kernel_size": kernel}
    return {f"{section}.{key}": size for key, size in sizes.items()}


def _posterior(source: Source, hop: int) -> dict[str, Any]:
    bins = source.tensor("enc_q.pre.weight").shape[1]
    if (fft_size := 2 * (bins - 1)) < hop:
        reason = f"its enc_q.pre reads {bins} channels, which are not a linear spectrogram"
        raise UnsupportedVoiceError(source.path, reason)
    return _wavenet(source, "model.posterior", "enc_q") | {
        "model.posterior.input": "magnitude",
        "audio.fft_size": fft_size,
        "audio.mel_bands": min(80, fft_size // 4),
    }


def _vocoder(source: Source) -> dict[str, Any]:
    scales, dilations = source.decoder.upsample_rates, source.decoder.resblock_dilation_sizes
    if not 2 <= len(scales) <= len(DENSE_FACTORS) or any(scale % 2 for scale in scales):
        reason = f"its decoder upsamples by {scales}, and not by two to five even factors"
        raise UnsupportedVoiceError(source.path, reason)
    has_second = "dec.resblocks.0.convs2.0.weight" in source.weights
    dilated = "convs1" if has_second else "convs"
    branches = [
        source.series(f"dec.resblocks.{index}.{dilated}.{{}}.weight")
        for index in range(len(dilations))
    ]
    channels, _, kernel = source.tensor("dec.conv_pre.weight").shape
    return {
        "audio.hop_length": math.prod(scales),
        "audio.fft_size": 4 * math.prod(scales),
        "audio.mel_bands": min(80, math.prod(scales)),
        "vocoder.channels": channels,
        "vocoder.kernel_size": kernel,
        "vocoder.upsample_scales": scales,
        "vocoder.source_dilations": [[1]] * len(scales),
        "excitation.dense_factors": DENSE_FACTORS[-len(scales) :],
        "vocoder.filter_second_convs": has_second,
        "vocoder.filter_kernel_sizes": [branch[0].shape[2] for branch in branches],
        # VITS ignores the dilations for which a block has no layer.
        "vocoder.filter_dilations": [
            own[: len(branch)] for own, branch in zip(dilations, branches, strict=True)
        ],
    }


def _discriminator(source: Source) -> dict[str, Any]:
    """VITS has a scale discriminator, which sifivits lacks, and then our default MPD."""
    period = PeriodDiscriminatorConfig().model_dump() | {
        "channels": len(source.tensor("discriminators.1.convs.0.weight")),
        "max_channels": len(source.tensor("discriminators.1.convs.4.weight")),
    }
    return {f"discriminator.period.{key}": value for key, value in period.items()}
