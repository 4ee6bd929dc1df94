"""Packages that only some features need."""

import importlib
from types import ModuleType

from sifivits.utils.errors import UserError

EVAL_PACKAGES = "jiwer onnxruntime pesq praat-parselmouth requests speechmos transformers"


def from_eval_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{error}. Measuring a voice needs the `eval` extra. "
            f"Install it: pip install {EVAL_PACKAGES}"
        ) from error
