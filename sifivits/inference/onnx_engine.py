"""Speaking from an exported voice, without torch."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from sifivits.inference.engine import CARD_VERSION, Card, Manner
from sifivits.text.symbols import Piece
from sifivits.utils.errors import UserError
from sifivits.utils.extras import from_extra
from sifivits.utils.files import read_bytes, usable_threads

CARD_KEY = "sifivits"  # in the model's metadata
SEEDS = 2**31 - 1
ERRORS_ONLY = 3  # the runtime warns of every optional input


class OnnxEngine:
    def __init__(self, model: bytes, place: Path) -> None:
        runtime = from_extra("onnxruntime", "onnx")
        faults = runtime.capi.onnxruntime_pybind11_state
        options = runtime.SessionOptions()
        options.log_severity_level = ERRORS_ONLY
        options.intra_op_num_threads = usable_threads()
        try:
            self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except (
            faults.InvalidProtobuf,
            faults.InvalidArgument,
            faults.InvalidGraph,
            faults.Fail,
        ) as error:
            raise UserError(
                f"{place} is damaged, or is no model that onnxruntime can run ({error}). "
                "Copy or export it again."
            ) from error
        self.card = _read_card(self._session.get_modelmeta().custom_metadata_map, place)
        inputs = [*self._session.get_inputs(), *self._session.get_overridable_initializers()]
        self._inputs = [each.name for each in inputs]

    @classmethod
    def load(cls, path: Path, device: str) -> "OnnxEngine":
        if device != "cpu":
            raise UserError(f"device: an .onnx runs on the CPU. For {device}, use its checkpoint.")
        return cls(read_bytes(path), path)

    def say(
        self, pieces: Sequence[Piece], manner: Manner
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        seeds = np.random.default_rng(manner.seed).integers(SEEDS, size=(len(pieces), 1))
        waves, contours = [], []
        for piece, seed in zip(pieces, seeds, strict=True):
            offered = {
                "input": np.array([piece.ids], np.int64),
                "input_lengths": np.array([len(piece.ids)], np.int64),
                "scales": np.array([manner.noise, 1 / manner.speed, manner.noise], np.float32),
                "pitch": np.array([manner.semitones], np.float32),
                "seed": seed,
                "sid": np.array([manner.speaker], np.int64),
                "tones": np.array([piece.tones], np.int64),
                "lid": np.array([piece.language], np.int64),
                "context": piece.context[None].astype(np.float32),
            }
            feed = {name: offered[name] for name in self._inputs}
            audio, f0 = self._session.run(["output", "f0"], feed)
            waves.append(audio.ravel())
            contours.append(f0.ravel())
        return np.concatenate(waves), np.concatenate(contours)


def _read_card(metadata: dict[str, str], place: Path) -> Card:
    if CARD_KEY not in metadata:
        raise UserError(
            f"{place} was not exported by sifivits. If it is a Piper voice, import it first: "
            f"sifivits import-piper {place} -o DIR"
        )
    stored = json.loads(metadata[CARD_KEY])
    newer = UserError(f"{place} was exported by a later release. Upgrade sifivits.")
    if stored["format_version"] > CARD_VERSION:
        raise newer
    try:
        return Card.model_validate(stored)
    except ValidationError as error:
        raise newer from error
