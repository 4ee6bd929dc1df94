"""Packages that only some features need."""

import importlib
from types import ModuleType
from typing import Literal

from sifivits.utils.errors import UserError

Extra = Literal["eval", "onnx"]

PURPOSES = {"eval": "Measuring a voice", "onnx": "Working with Piper's voices or ONNX"}
PACKAGES = {
    "eval": "jiwer onnxruntime pesq praat-parselmouth requests speechmos transformers",
    "onnx": "huggingface-hub onnx onnxruntime onnxscript",
}


def from_extra(module: str, extra: Extra) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{error}. {PURPOSES[extra]} needs the `{extra}` extra. "
            f"Install it: pip install {PACKAGES[extra]}"
        ) from error
