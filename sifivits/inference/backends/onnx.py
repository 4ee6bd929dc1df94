"""Running an exported voice with onnxruntime. This module does not import torch."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sifivits.checkpoint.metadata import ONNX_METADATA_KEY, ONNX_METADATA_VERSION, VoiceMetadata
from sifivits.checkpoint.migration import migrate
from sifivits.controls import NO_CONTROLS, NumpyControls
from sifivits.inference.backends.base import SynthesisOptions, SynthesisResult
from sifivits.text.symbols import TokenSequence
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_bytes
from sifivits.utils.onnxruntime import open_session

CHECKSUM_KEY, EMPTY_CHECKSUM = "sifivits_checksum", "sha256:" + "0" * 64
SEEDS = 2**31 - 1  # the graph takes a seed below this


class OnnxBackend:
    def __init__(self, model: bytes, path: Path) -> None:
        problem = f"{path} is damaged, or is not a model that onnxruntime can run"
        if not checksum_matches(model):
            raise UserError(
                f"{path} is damaged: its checksum does not match. Copy or export it again. If you "
                f"changed the model on purpose, remove its metadata key {CHECKSUM_KEY}."
            )
        with _wrap_runtime_errors(problem, "Copy or export it again"):
            self._session = open_session(model)
            properties = self._session.get_modelmeta().custom_metadata_map
            inputs = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
            self._input_names = [node.name for node in inputs]
        self.path, self.voice = path, _read_metadata(properties, path)

    @classmethod
    def load(cls, path: Path) -> "OnnxBackend":
        return cls(read_bytes(path), path)

    def synthesize(
        self, tokens: TokenSequence, controls: NumpyControls, options: SynthesisOptions
    ) -> SynthesisResult:
        self._check_controls(controls)
        inputs = controls._asdict() | {
            "input": np.array([tokens.ids], np.int64),
            "input_lengths": np.array([len(tokens.ids)], np.int64),
            "scales": np.array([options.noise, 1 / options.speed, options.noise], np.float32),
            "pitch": np.array([options.semitones], np.float32),
            "seed": np.random.default_rng(options.seed).integers(SEEDS, size=1),
            "sid": np.array([options.speaker], np.int64),
            "tones": np.array([tokens.tones], np.int64),
            "lid": np.array([tokens.language], np.int64),
            "context": tokens.context[None].astype(np.float32),
        }
        feed = {name: inputs[name] for name in self._input_names}
        with _wrap_runtime_errors(f"{self.path} cannot speak this sentence", "Use a shorter one"):
            outputs = self._session.run(["output", "durations", "f0"], feed)
        return SynthesisResult(*map(np.ravel, outputs))

    def _check_controls(self, controls: NumpyControls) -> None:
        for name, given, neutral in zip(controls._fields, controls, NO_CONTROLS, strict=True):
            if name not in self._input_names and (given != neutral).any():
                raise UserError(
                    f"{self.path} has no inputs for prosody or speaker blends. "
                    "Export it again, or use its checkpoint."
                )


def _read_metadata(properties: dict[str, str], path: Path) -> VoiceMetadata:
    if ONNX_METADATA_KEY not in properties:
        raise UserError(
            f"{path} was not exported by sifivits. If it is a Piper voice, import it first: "
            f"sifivits import-piper {path} -o DIR"
        )
    try:
        stored = json.loads(properties[ONNX_METADATA_KEY])
        if stored["format_version"] > ONNX_METADATA_VERSION:
            raise UserError(f"{path} was exported by a later release. Upgrade sifivits.")
        return VoiceMetadata.from_stored(migrate(stored), path)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged: its metadata cannot be read. Export it again."
        ) from error


def with_checksum(model: bytes) -> bytes:
    """Fill in the checksum of a model whose metadata has `EMPTY_CHECKSUM` under `CHECKSUM_KEY`."""
    digest = f"sha256:{hashlib.sha256(model).hexdigest()}"
    return model.replace(EMPTY_CHECKSUM.encode(), digest.encode())


def checksum_matches(model: bytes) -> bool:
    """This is true for a model without a checksum. Metadata is stored at the end of the file."""
    start = model.rfind(CHECKSUM_KEY.encode())
    if start < 0 or not (stored := re.search(b"sha256:[0-9a-f]{64}", model[start : start + 100])):
        return True
    return with_checksum(model.replace(stored[0], EMPTY_CHECKSUM.encode())) == model


@contextmanager
def _wrap_runtime_errors(problem: str, hint: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # onnxruntime's exceptions share no base class.
        if not (
            type(error).__module__.startswith("onnxruntime") or isinstance(error, UnicodeError)
        ):
            raise
        raise UserError(f"{problem} ({str(error).strip()[:300]}). {hint}.") from error
