"""Reading Piper's voices: an ONNX graph, or a training checkpoint."""

import ast
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sifivits.importing.piper_files import MARKS, PiperConfig, config_path, provenance_of
from sifivits.importing.source import (
    SPEAKER_TABLE,
    TEXT_TABLE,
    Decoder,
    Source,
    SourceSpeech,
    UnsupportedVoiceError,
)
from sifivits.importing.tensor_files import load_tensor_file, plain_weights
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.extras import import_optional
from sifivits.utils.files import read_json
from sifivits.utils.onnxruntime import open_session


def read_onnx(path: Path) -> Source:
    onnx, protobuf = (import_optional(name, "onnx") for name in ("onnx", "google.protobuf.message"))
    if not (description := config_path(path)).is_file():
        raise UserError(
            f"{description} is missing. A Piper voice has two files. Put it next to the model."
        )
    try:
        model = onnx.load(path)
    except protobuf.DecodeError as error:
        raise UserError(f"{path} is damaged, or is not ONNX. Download it again.") from error
    tensors = {x.name: torch.tensor(onnx.numpy_helper.to_array(x)) for x in model.graph.initializer}
    weights, attributes = _named_weights(model.graph, tensors)

    def values(pattern: str, attribute: str) -> list[int]:
        layers = itertools.takewhile(attributes.__contains__, map(pattern.format, range(99)))
        return [attributes[layer].get(attribute, 1) for layer in layers]

    rates = values("dec.ups.{}", "strides")
    dilated = "convs1" if "dec.resblocks.0.convs1.0" in attributes else "convs"
    blocks = len(values(f"dec.resblocks.{{}}.{dilated}.0", "dilations")) // max(len(rates), 1)
    dilations = [values(f"dec.resblocks.{i}.{dilated}.{{}}", "dilations") for i in range(blocks)]
    decoder = Decoder(upsample_rates=rates, resblock_dilation_sizes=dilations)
    source = _source(path, path.stem, description, plain_weights(weights), decoder)
    source.run = functools.partial(_run_graph, model, path)
    return source


def read_checkpoint(path: Path) -> Source:
    """Piper trains with Lightning, which stores the arguments of the model beside its weights."""
    content = load_tensor_file(path)
    state, arguments = content.get("state_dict"), content.get("hyper_parameters", {})
    if not (weights := plain_weights(state, "model_g.")):
        raise UnsupportedVoiceError(path, "it has no model_g, so Piper did not write it")
    try:
        stated = {key: arguments[key] for key in Decoder.model_fields}
        # A list that was given on Piper's command line may be stored as its text.
        lists = {key: ast.literal_eval(x) if isinstance(x, str) else x for key, x in stated.items()}
        decoder = Decoder.model_validate(lists)
    except (LookupError, SyntaxError, TypeError, ValueError) as error:
        reason = f"its hyper_parameters do not give {' and '.join(Decoder.model_fields)}"
        raise UnsupportedVoiceError(path, reason) from error
    description = _find_description(path)
    name = f"{description.parent.name}/{path.name}"
    source = _source(path, name, description, weights | plain_weights(state, "model_d."), decoder)
    source.settings["audio.win_length"] = arguments.get("win_length")
    return source


def _find_description(checkpoint: Path) -> Path:
    """While Piper trains, its checkpoints are in lightning_logs/version_N/checkpoints/."""
    folders = checkpoint.absolute().parents[:4]
    places = [config_path(checkpoint), folders[0] / "config.json"]
    places += [*folders[0].glob("*.onnx.json"), *(x / "config.json" for x in folders[1:])]
    if found := next(filter(Path.is_file, places), None):
        return found
    raise UserError(
        f"{places[1]} is missing, and the checkpoint has no symbols of its own. "
        "Copy the voice's config.json or .onnx.json there."
    )


def _source(
    path: Path, name: str, description: Path, weights: dict[str, Tensor], decoder: Decoder
) -> Source:
    config = read_json(description, PiperConfig, "Use the JSON file that came with the model.")
    if config.phoneme_type not in ("espeak", "text"):
        reason = f"its phoneme_type is {config.phoneme_type}, not espeak or text"
        raise UnsupportedVoiceError(path, reason)
    if config.vowel_clusters:
        raise UnsupportedVoiceError(path, "it joins vowels into clusters")
    id_map, rows = config.phoneme_id_map, len(weights.get(TEXT_TABLE, ()))
    invalid = [symbol for symbol, ids in id_map.items() if len(ids) != 1 or ids[0] >= rows > 0]
    if invalid := invalid + [mark for mark in MARKS if mark not in id_map]:
        reason = f"its JSON does not give {some_of(map(repr, invalid))} one of the model's ids"
        raise UnsupportedVoiceError(path, reason)
    settings = {"audio.sample_rate": config.audio.sample_rate, "data.language": config.espeak.voice}
    if config.phoneme_type == "text":  # Piper reads code points, as the IPA phoneme style does
        settings |= {"data.frontend": "phonemes", "data.phoneme_style": "ipa"}
    return Source(
        path=path,
        name=name,
        provenance=provenance_of(name, path),
        weights=weights,
        decoder=decoder,
        settings={"data.frontend": "espeak"} | settings,
        symbols={MARKS.get(x, x): id_map[x][0] for x in sorted(id_map, key=id_map.__getitem__)},
        speakers=config.speaker_id_map,
        noise_scale=config.inference.noise_scale,
        duration_noise_scale=config.inference.noise_w,
        length_scale=config.inference.length_scale,
    )


def _named_weights(
    graph: Any, tensors: dict[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, dict[str, int]]]:
    """Return the weights, and the attributes of each convolution.

    Weights are named by the graph's structure, because the exporter loses or misplaces names.
    """
    weights, attributes = {}, {}
    for node in graph.node:
        if not (stored := [tensors[name] for name in node.input if name in tensors]):
            continue
        if node.op_type == "Identity":  # equal weights are stored once
            tensors[node.output[0]] = stored[0]
        elif node.op_type == "Gather" and node.input[1] in ("input", "sid"):
            weights[TEXT_TABLE if node.input[1] == "input" else SPEAKER_TABLE] = stored[0]
        elif node.op_type in ("Conv", "ConvTranspose") and node.input[1] in tensors:
            # A weight whose norm was folded has no name, but its bias has one.
            layer = node.input[-1].rpartition(".")[0]
            weights |= dict(zip([f"{layer}.weight", f"{layer}.bias"], stored, strict=False))
            attributes[layer] = {x.name: x.ints[0] for x in node.attribute if x.ints}
        elif node.op_type in ("Exp", "Mul") and stored[0].shape == (2, 1):
            # The duration flow multiplies by exp(-logs), of which a part or all is folded.
            weights["dp.flows.0.logs"] = -(stored[0] if node.op_type == "Exp" else stored[0].log())
    named = {name: tensors[name] for name in tensors if name.startswith(("enc_p.encoder.", "dp."))}
    return named | weights, attributes


def _run_graph(model: Any, path: Path, rows: Sequence[int], speaker: int) -> SourceSpeech:
    rounded = [node.output[0] for node in model.graph.node if node.op_type == "Ceil"]
    if len(rounded) != 1:
        raise UnsupportedVoiceError(path, "its durations cannot be found in the graph")
    if rounded[0] not in (output.name for output in model.graph.output):
        model.graph.output.add().name = rounded[0]
    session = open_session(model.SerializeToString())
    inputs = {
        "input": np.array([rows], np.int64),
        "input_lengths": np.array([len(rows)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
        "sid": np.array([speaker], np.int64),
    }
    if unknown := [node.name for node in session.get_inputs() if node.name not in inputs]:
        raise UnsupportedVoiceError(path, f"Piper has no input {some_of(unknown)}")
    feed = {node.name: inputs[node.name] for node in session.get_inputs()}
    audio, durations = session.run([model.graph.output[0].name, rounded[0]], feed)
    return SourceSpeech(audio.ravel(), durations.ravel().astype(np.int64))
