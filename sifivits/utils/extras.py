"""Packages that only some features need."""

import importlib
from types import ModuleType
from typing import Literal

from sifivits.utils.errors import UserError

Extra = Literal["bert", "espeak", "eval", "ja", "onnx", "swiftf0", "ui", "wandb"]

# What each is for, and its packages.
EXTRAS: dict[Extra, tuple[str, str]] = {
    "bert": ("data.context_model", "transformers"),
    "espeak": ("The espeak front end", "piper-tts"),
    "eval": (
        "Measuring a voice",
        "jiwer onnxruntime pesq praat-parselmouth requests speechmos transformers",
    ),
    "ja": ("The Japanese front end", "pyopenjtalk-plus onnxruntime"),
    "onnx": ("Working with Piper's voices or ONNX", "huggingface-hub onnx onnxruntime onnxscript"),
    "swiftf0": ("The swiftf0 tracker", "swift-f0"),
    "ui": ("sifivits ui", "gradio"),
    "wandb": ("run.wandb_project", "wandb"),
}


def from_extra(module: str, extra: Extra) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        purpose, packages = EXTRAS[extra]
        raise UserError(
            f"{error}. {purpose} needs the `{extra}` extra. Install it: pip install {packages}"
        ) from error
