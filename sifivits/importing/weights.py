"""Loading of a source's weights into our networks. The layers that VITS lacks become no-ops."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sifivits.config.schema import Config
from sifivits.importing.source import SPEAKER_TABLE, TEXT_TABLE, Source, UnsupportedVoiceError
from sifivits.models.synthesizer import Synthesizer
from sifivits.modules.layers import zero_init
from sifivits.modules.wavenet import WaveNet
from sifivits.sifigan.discriminators import WaveformDiscriminator
from sifivits.sifigan.generator import SiFiGAN
from sifivits.utils.errors import some_of

SILENT_LOG_GAIN = -30.0


@torch.no_grad()
def load_weights(synthesizer: Synthesizer, source: Source) -> None:
    """Load the weights into a new synthesizer, in which most added layers are already zero."""
    text_side, vocoder = synthesizer.text_side, cast(SiFiGAN, synthesizer.autoencoder.vocoder)
    parts = nn.ModuleDict(dict(text_side.named_children()))
    parts.update({"vocoder": vocoder, "speakers": synthesizer.embeddings.speakers})
    parts["posterior"] = synthesizer.autoencoder.posterior_encoder
    for ours, theirs in _layers(synthesizer.config, source):
        _copy_layer(source, theirs, parts.get_submodule(ours))
    for ours, theirs, values in _other_tensors(synthesizer.config, source):
        owner, _, name = ours.rpartition(".")
        _assign(source, theirs, parts.get_submodule(owner), name, values)
    _check_all_used(source)

    if not source.has_speakers:
        for module in synthesizer.modules():
            if isinstance(module, WaveNet):
                zero_init(module.speaker)
    zero_init(vocoder.filter.source_input)
    for name, parameter in vocoder.filter.pyramid.named_parameters():
        if name.endswith("bias"):
            parameter.zero_()
    if vocoder.envelope is not None:
        vocoder.envelope.set_flat(vocoder=0, tones=SILENT_LOG_GAIN, noise=SILENT_LOG_GAIN)


@torch.no_grad()
def discriminator_weights(config: Config, source: Source) -> dict[str, Tensor]:
    """Return the source's multi-period discriminator (MPD), as a part of our D file."""
    network, period = WaveformDiscriminator(config.discriminator), config.discriminator.period
    layers = [*(f"convs.{index}" for index in range(len(period.strides))), "conv_post"]
    for number, size in enumerate(period.periods, 1):
        for index, layer in enumerate(layers):
            ours = network.get_submodule(f"discriminators.period_{size}.layers.{index}")
            _copy_layer(source, f"discriminators.{number}.{layer}", ours)
    return {key: weight for key, weight in network.state_dict().items() if ".period_" in key}


def _layers(config: Config, source: Source) -> Iterator[tuple[str, str]]:
    """Yield our name and VITS's name for each layer that has a weight and a bias."""
    model, vocoder = config.model, config.vocoder

    def wavenet(ours: str, theirs: str, layers: int) -> Iterator[tuple[str, str]]:
        yield f"{ours}.input", f"{theirs}.pre"
        for layer in range(layers):
            yield f"{ours}.wavenet.gates.{layer}", f"{theirs}.enc.in_layers.{layer}"
            yield f"{ours}.wavenet.mixes.{layer}", f"{theirs}.enc.res_skip_layers.{layer}"
        if source.has_speakers:
            yield f"{ours}.wavenet.speaker", f"{theirs}.enc.cond_layer"

    for index in range(model.text_encoder.layers):
        ours = f"text_encoder.blocks.{index}"
        yield f"{ours}.expand", f"enc_p.encoder.ffn_layers.{index}.conv_1"
        yield f"{ours}.contract", f"enc_p.encoder.ffn_layers.{index}.conv_2"
        yield f"{ours}.attention_norm", f"enc_p.encoder.norm_layers_1.{index}"
        yield f"{ours}.feed_forward_norm", f"enc_p.encoder.norm_layers_2.{index}"
    yield "text_encoder.output", "enc_p.proj"

    for index in range(model.flow.couplings):
        ours, theirs = f"flow.couplings.{index}", f"flow.flows.{2 * index}"  # the others are flips
        yield from wavenet(ours, theirs, model.flow.layers)
        yield f"{ours}.shift", f"{theirs}.post"
    if source.has_posterior:
        yield from wavenet("posterior", "enc_q", model.posterior.layers)
        yield "posterior.output", "enc_q.proj"

    yield "vocoder.input", "dec.conv_pre"
    yield "vocoder.filter.output", "dec.conv_post"
    if source.has_speakers:
        yield "vocoder.speaker", "dec.cond"
    for stage in range(len(vocoder.upsample_scales)):
        yield f"vocoder.filter.ups.{stage}", f"dec.ups.{stage}"
        for branch, dilations in enumerate(vocoder.filter_dilations):
            ours = f"vocoder.filter.stages.{stage}.branches.{branch}"
            theirs = f"dec.resblocks.{stage * len(vocoder.filter_dilations) + branch}"
            for layer in range(len(dilations)):
                if vocoder.filter_second_convs:
                    yield f"{ours}.layers.{layer}", f"{theirs}.convs1.{layer}"
                    yield f"{ours}.second_layers.{layer}", f"{theirs}.convs2.{layer}"
                else:
                    yield f"{ours}.layers.{layer}", f"{theirs}.convs.{layer}"


def _other_tensors(config: Config, source: Source) -> Iterator[tuple[str, str, Tensor]]:
    """Yield our name, VITS's name and the values."""
    rows = list(source.symbols.values())
    yield "text_encoder.embedding.weight", TEXT_TABLE, source.tensor(TEXT_TABLE)[rows]
    if source.has_speakers:
        yield "speakers.weight", SPEAKER_TABLE, source.tensor(SPEAKER_TABLE)
    for index in range(config.model.text_encoder.layers):
        ours = f"text_encoder.blocks.{index}.attention"
        theirs = f"enc_p.encoder.attn_layers.{index}"
        for layer, letters in {"query_key_value": "qkv", "output": "o"}.items():
            parts = (_layer(source, f"{theirs}.conv_{letter}") for letter in letters)
            weight, bias = map(torch.cat, zip(*parts, strict=True))
            yield f"{ours}.{layer}.weight", theirs, weight.flatten(1)
            yield f"{ours}.{layer}.bias", theirs, bias
        for table, name in {"offset_keys": "emb_rel_k", "offset_values": "emb_rel_v"}.items():
            values = source.tensor(f"{theirs}.{name}").squeeze(0)
            yield f"{ours}.{table}", f"{theirs}.{name}", values


def _layer(source: Source, name: str) -> tuple[Tensor, Tensor]:
    """A layer without a bias gets zeros."""
    weight, bias = source.tensor(f"{name}.weight"), f"{name}.bias"
    return weight, source.tensor(bias) if bias in source.weights else torch.zeros(len(weight))


def _check_all_used(source: Source) -> None:
    """A weight that is left over belongs to a fork's addition, without which the audio is wrong."""
    unused = (name.rpartition(".")[0] or name for name in source.weights.keys() - source.used)
    layers = {
        layer
        for layer in unused
        if not layer.startswith(("dp.", "discriminators."))  # these are read later, in part
        # VITS builds its conditioning layers even for one speaker, and then never runs them.
        and (source.has_speakers or not layer.endswith((".cond", ".cond_layer")))
    }
    if layers:
        reason = f"it has parts that VITS does not have: {some_of(sorted(layers), 3)}"
        raise UnsupportedVoiceError(source.path, reason)


def _copy_layer(source: Source, theirs: str, layer: nn.Module) -> None:
    for name, values in zip(("weight", "bias"), _layer(source, theirs), strict=True):
        _assign(source, theirs, layer, name, values)


def _assign(source: Source, label: str, layer: nn.Module, name: str, values: Tensor) -> None:
    if (shape := getattr(layer, name).shape) != values.shape:
        reason = f"its {label} has the shape {list(values.shape)}, but {list(shape)} is expected"
        raise UnsupportedVoiceError(source.path, reason)
    if parametrize.is_parametrized(layer, name):
        # Weight norm splits the values into a norm and a direction.
        setattr(layer, name, values.clone())
    else:
        getattr(layer, name).copy_(values)
