"""Reading the weight files of other trainers, without running any code that they hold."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from sifivits.utils.errors import UserError
from sifivits.utils.hub import wrap_model_errors

# Torch has two forms of weight norm, and VITS has its own names for the weights of a layer norm.
ENDINGS = {
    r"\.parametrizations\.weight\.original0$": ".weight_g",
    r"\.parametrizations\.weight\.original1$": ".weight_v",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
}


class _Inert:
    """Stands for each class or function that a pickle names, such as `PosixPath` or `Namespace`.

    It gives an empty dictionary, to which the unpickler can add items and attributes.
    """

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


class _InertArray:
    """Stands for a NumPy value, whose state is a tuple that does not fit a dictionary."""

    def __init__(self, *_: object) -> None:
        pass

    __setstate__ = __init__


def load_tensor_file(path: Path) -> dict[str, Any]:
    with wrap_model_errors(str(path), "It may be damaged, so download it again."):
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        is_archive = zipfile.is_zipfile(path)  # before version 1.6, torch wrote a plain pickle
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
        stand_ins = [(_InertArray if x.startswith("numpy.") else _Inert, x) for x in named]
        try:
            with torch.serialization.safe_globals([*stand_ins]):
                return dict(torch.load(path, "cpu", weights_only=True, mmap=is_archive))
        except pickle.UnpicklingError as error:
            raise UserError(
                f"{path} is damaged, or loading it would run code. Download it again. If you trust "
                "the file, load it with its own trainer, and save only its weights."
            ) from error


def plain_weights(stored: object, prefix: str = "") -> dict[str, Tensor]:
    """Return the tensors under `prefix` in float32, with weight norm and spectral norm folded."""
    weights = {
        renamed(name.removeprefix(prefix), ENDINGS): tensor.detach().float()
        for name, tensor in (stored.items() if isinstance(stored, dict) else ())
        if isinstance(tensor, Tensor) and name.startswith(prefix)
    }
    for name in [name.removesuffix("_v") for name in weights if name.endswith(".weight_v")]:
        if f"{name}_g" in weights:
            gain, direction = weights.pop(f"{name}_g"), weights.pop(f"{name}_v")
            weights[name] = gain * direction / torch.norm_except_dim(direction)
        elif {f"{name}_orig", f"{name}_u"} <= weights.keys():
            weight, left, right = (weights.pop(f"{name}_{end}") for end in ("orig", "u", "v"))
            weights[name] = weight / (left @ weight.flatten(1) @ right)
    return weights


def renamed(name: str, replacements: Mapping[str, Any]) -> str:
    """Apply each regular expression in turn."""
    for pattern, replacement in replacements.items():
        name = re.sub(pattern, replacement, name)
    return name
