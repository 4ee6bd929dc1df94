"""The config and tables of the voice that a Piper graph becomes."""

import math
from typing import Any

from pydantic import ValidationError

from sifivits.config.keys import nested
from sifivits.config.schema import Config
from sifivits.data_utils.lists.rows import DEFAULT_SPEAKER
from sifivits.piper.files import MARKS
from sifivits.piper.graph import SPEAKER_TABLE, TEXT_TABLE, PiperGraph, UnsupportedVoiceError
from sifivits.utils.errors import some_of

# What Piper lacks. It is all small, so that minutes of speech and a CPU can train it.
ADDITIONS = {
    "model.speaker_channels": 16,
    "model.prior": "gaussian",
    "model.posterior.layers": 3,
    "model.posterior.kernel_size": 3,
    "model.duration_predictor.channels": 96,
    "model.duration_predictor.layers": 2,
    "model.pitch_predictor.channels": 64,
    "model.pitch_predictor.layers": 4,
    "excitation.dilation_rate": "stage",
    "vocoder.source_channels": 32,
    "vocoder.source_dilations": [[1], [1], [1]],
    "vocoder.envelope.channels": 128,
    "discriminator.spectral.fft_sizes": [512],
    "discriminator.spectral.channels": 16,
    "discriminator.spectral.max_channels": 32,
    "discriminator.spectral.kernel_sizes": [[3, 9], [3, 5], [3, 3], [3, 3]],
    "discriminator.spectral.strides": [[1, 4], [2, 2], [1, 2], [1, 1]],
    "discriminator.period.periods": [3],
    "discriminator.period.channels": 8,
    "discriminator.period.max_channels": 32,
    "discriminator.period.strides": [3, 3, 3],
    "discriminator.duration.channels": 32,
    "discriminator.duration.layers": 2,
}
# In place of Piper's decoder, which costs most of a step and cannot follow pitch.
SMALL_VOCODER = {"channels": 32, "filter_kernel_sizes": (5,), "filter_dilations": ((1,),)}
STAGES = 3


def config_of(graph: PiperGraph) -> Config:
    settings = ADDITIONS | _reading(graph) | _vocoder(graph) | _encoders(graph)
    try:
        return Config.model_validate(nested(settings))
    except ValidationError as error:
        keys = some_of(".".join(map(str, detail["loc"])) for detail in error.errors())
        raise UnsupportedVoiceError(graph.path, f"its {keys} cannot be taken") from error


def with_small_vocoder(config: Config) -> Config:
    return config.model_copy(update={"vocoder": config.vocoder.model_copy(update=SMALL_VOCODER)})


def symbol_ids(graph: PiperGraph) -> dict[str, int]:
    """Piper's id for each of our symbols, in the order of those ids."""
    listed, rows = graph.description.phoneme_id_map, len(graph.tensor(TEXT_TABLE))
    odd = [symbol for symbol, ids in listed.items() if len(ids) != 1 or ids[0] >= rows]
    if odd := odd + [mark for mark in MARKS if mark not in listed]:
        reason = f"its JSON does not give {some_of(map(repr, odd))} exactly one of the model's ids"
        raise UnsupportedVoiceError(graph.path, reason)
    return {
        MARKS.get(each, each): listed[each][0] for each in sorted(listed, key=listed.__getitem__)
    }


def speaker_names(graph: PiperGraph) -> list[str]:
    names = {index: name for name, index in graph.description.speaker_id_map.items()}
    if SPEAKER_TABLE not in graph.tensors:
        return [names.get(0, DEFAULT_SPEAKER)]
    return [names.get(index, str(index)) for index in range(len(graph.tensor(SPEAKER_TABLE)))]


def _reading(graph: PiperGraph) -> dict[str, Any]:
    description = graph.description
    if description.phoneme_type not in ("espeak", "text"):
        reason = f"its phoneme_type is {description.phoneme_type}, and not espeak or text"
        raise UnsupportedVoiceError(graph.path, reason)
    if description.vowel_clusters:
        raise UnsupportedVoiceError(graph.path, "it joins vowels into clusters")
    settings = {
        "audio.sample_rate": description.audio.sample_rate,
        "data.language": description.espeak.voice,
    }
    if description.phoneme_type == "text":  # code points, as our IPA is read
        return settings | {"data.frontend": "phonemes", "data.phoneme_style": "ipa"}
    return settings | {"data.frontend": "espeak"}


def _encoders(graph: PiperGraph) -> dict[str, Any]:
    expansions = graph.series("enc_p.encoder.ffn_layers.{}.conv_1")
    inner, width, kernel = expansions[0].weight.shape
    _, offsets, head_width = graph.tensor("enc_p.encoder.attn_layers.0.emb_rel_k").shape
    gates = graph.series("flow.flows.0.enc.in_layers.{}")
    settings = {
        "model.latent_channels": len(graph.convolution("enc_p.proj").weight) // 2,
        "model.text_encoder.channels": width,
        "model.text_encoder.feed_forward_channels": inner,
        "model.text_encoder.layers": len(expansions),
        "model.text_encoder.heads": width // head_width,
        "model.text_encoder.window": offsets // 2,
        "model.text_encoder.kernel_size": kernel,
        "model.posterior.channels": width,
        "model.flow.couplings": len(graph.series("flow.flows.{}.pre", step=2)),
        "model.flow.channels": gates[0].weight.shape[1],
        "model.flow.layers": len(gates),
        "model.flow.kernel_size": gates[0].weight.shape[2],
    }
    if SPEAKER_TABLE in graph.tensors:
        settings["model.speaker_channels"] = graph.tensor(SPEAKER_TABLE).shape[1]
    return settings


def _vocoder(graph: PiperGraph) -> dict[str, Any]:
    if "dec.resblocks.0.convs1.0" in graph.convolutions:
        reason = "its decoder has two convolutions in each residual layer, as high voices do"
        raise UnsupportedVoiceError(graph.path, reason)
    scales = [up.stride for up in graph.series("dec.ups.{}")]
    if len(scales) != STAGES:
        raise UnsupportedVoiceError(graph.path, f"its decoder has {len(scales)} stages, not 3")
    count = len(graph.series("dec.resblocks.{}.convs.0")) // STAGES
    branches = [graph.series(f"dec.resblocks.{index}.convs.{{}}") for index in range(count)]
    channels, _, kernel = graph.convolution("dec.conv_pre").weight.shape
    return {
        "audio.hop_length": math.prod(scales),
        "audio.fft_size": 4 * math.prod(scales),
        "vocoder.channels": channels,
        "vocoder.kernel_size": kernel,
        "vocoder.upsample_scales": scales,
        "vocoder.filter_kernel_sizes": [branch[0].weight.shape[2] for branch in branches],
        "vocoder.filter_dilations": [[layer.dilation for layer in branch] for branch in branches],
    }
