"""`sifivits export`: a voice as ONNX with Piper's JSON, or as a small weights file."""

import json
import logging
import random
from pathlib import Path
from typing import Any

from sifivits.checkpoint.builtin import is_built_in, shown_path
from sifivits.checkpoint.files import (
    FILE_NAME,
    GeneratorCheckpoint,
    load_generator,
    save_weights,
    saved_steps,
)
from sifivits.checkpoint.metadata import ONNX_METADATA_KEY
from sifivits.config.schema import DEFAULT_NOISE_SCALE
from sifivits.controls import NO_CONTROLS
from sifivits.export.card import card_path, model_card
from sifivits.export.onnx import build_graph
from sifivits.export.parity import check_parity, random_tokens
from sifivits.export.runtimes import (
    default_inputs,
    make_piper_config,
    sherpa_metadata,
    sherpa_tokens,
    tokens_path,
)
from sifivits.importing.locations import is_foreign, local_voice
from sifivits.importing.piper_files import config_path
from sifivits.inference.backends.base import SynthesisOptions
from sifivits.inference.backends.onnx import (
    CHECKSUM_KEY,
    EMPTY_CHECKSUM,
    OnnxBackend,
    with_checksum,
)
from sifivits.inference.backends.torch import TorchBackend
from sifivits.inference.synthesis import check_audio
from sifivits.text.dictionary import extend_dictionary
from sifivits.utils.errors import UserError
from sifivits.utils.files import atomic_write, encode_json, write_text

log = logging.getLogger(__name__)


def export_voice(
    source: Path,
    output: Path,
    dictionary: Path | None = None,
    *,
    licence: str | None = None,
    credit: str | None = None,
    pitch: float = 0.0,
    style: str | None = None,
) -> None:
    """`dictionary` adds to the voice's own. `pitch` and `style` are only for other runtimes."""
    if output.suffix not in (".onnx", ".pth"):  # in lower case, as the loaders expect it
        raise UserError(f"{output}: the name must end in .onnx, or in .pth for the weights alone.")
    if output.suffix != ".onnx" and (pitch or style):
        raise UserError("--pitch and --style are only for an .onnx. Leave them out.")
    checkpoint = load_generator(local_voice(source))
    voice, terms = checkpoint.described_voice, checkpoint.terms
    given: dict[str, Any] = {"licence": licence, "credit": credit}
    given = {key: value for key, value in given.items() if value}
    if is_built_in(source):  # its data's licences require this credit, also in later exports
        given["bases"] = [terms]
    elif given and voice.imported_from:  # the source's terms still apply beside the new ones
        given["bases"] = [terms, *voice.provenance.bases]
    entries = extend_dictionary(voice.dictionary, dictionary, voice.config.data)
    voice = voice.with_provenance(**given).model_copy(update={"dictionary": entries})
    checkpoint = checkpoint._replace(voice=voice)
    backend = TorchBackend.of(checkpoint)
    if voice.has_text:
        _check_that_it_speaks(backend)
    elif output.suffix == ".onnx":
        raise UserError(
            f"{source} was trained on audio without transcripts, but an .onnx can only speak text. "
            "Export it as a .pth."
        )
    if output.suffix == ".onnx":
        _export_onnx(backend, output, default_inputs(voice, pitch, style))
    else:
        _export_weights(checkpoint, output)
    write_text(card_path(output), model_card(voice, output.name))
    log.info("The model card is %s.", card_path(output))


def is_export(path: Path) -> bool:
    """Whether `export_voice` wrote this file. A checkpoint or Piper's own model is not one."""
    if path.suffix == ".onnx":
        return not is_foreign(path)
    try:
        return "optimizer" not in load_generator(path).content
    except UserError:
        return False


def _export_weights(checkpoint: GeneratorCheckpoint, output: Path) -> None:
    if FILE_NAME.fullmatch(output.name) and saved_steps(output.parent):
        raise UserError(f"{output} would replace or look like a checkpoint. Use another name.")
    progress = {key: checkpoint.content[key] for key in ("step", "iteration")}
    weights = {"model": checkpoint.inference_weights}
    if "recordings" in checkpoint.content:  # so that no later run or `eval` takes them for unseen
        weights["recordings"] = checkpoint.content["recordings"]
    save_weights(output, checkpoint.voice.for_export() | progress | weights)
    log.info("Wrote %s (%s) from %s.", output, _size(output), checkpoint.path)


def _export_onnx(original: TorchBackend, output: Path, defaults: dict[str, Any]) -> None:
    # Open both files first, so that a place that cannot be written is found at once.
    with atomic_write(config_path(output)) as json_file, atomic_write(output) as model_file:
        log.info("Exporting %s, which takes about a minute.", shown_path(original.path))
        model = build_graph(original, defaults)
        piper_config = make_piper_config(original.voice, output.stem)
        is_for_sherpa = piper_config["phoneme_type"] == "espeak"
        for key, value in sherpa_metadata(piper_config).items() if is_for_sherpa else ():
            model.metadata_props.add(key=key, value=value)
        model.metadata_props.add(key=ONNX_METADATA_KEY, value=json.dumps(original.voice.for_onnx()))
        model.metadata_props.add(key=CHECKSUM_KEY, value=EMPTY_CHECKSUM)
        encoded = with_checksum(model.SerializeToString())
        difference = check_parity(original, OnnxBackend(encoded, output))
        model_file.write(encoded)
        json_file.write(encode_json(piper_config))
        if is_for_sherpa:
            write_text(tokens_path(output), sherpa_tokens(piper_config))
    log.info("Without noise, its audio differs from torch's by at most %.1g.", difference)
    log.info("Wrote %s (%s) and %s.", output, _size(output), config_path(output).name)
    if not original.voice.follows_pitch:
        log.warning("This voice is not fine-tuned yet, so its pitch input does nothing.")


def _check_that_it_speaks(backend: TorchBackend) -> None:
    options = SynthesisOptions(noise=DEFAULT_NOISE_SCALE, seed=0)
    tokens = random_tokens(backend.voice, 20, random.Random(0))
    check_audio(backend.synthesize(tokens, NO_CONTROLS, options).audio, backend.path)


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"
