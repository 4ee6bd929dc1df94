"""The two runtimes of a voice: torch for checkpoints, and onnxruntime for exports."""

from pathlib import Path
from typing import TYPE_CHECKING

from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.importing.locations import local_voice
from sifivits.inference.backends.base import Backend
from sifivits.inference.backends.onnx import OnnxBackend
from sifivits.utils.errors import UserError

if TYPE_CHECKING:
    from sifivits.checkpoint.files import GeneratorCheckpoint


def load_backend(path: Path, device: str = "cpu") -> Backend:
    if not isinstance(file := _open(path), OnnxBackend):
        from sifivits.inference.backends.torch import TorchBackend

        return TorchBackend.of(file, device)
    if device != "cpu":
        raise UserError(f"device: an .onnx runs on the CPU. For {device}, use its checkpoint.")
    return file


def load_voice_metadata(path: Path) -> tuple[Path, VoiceMetadata]:
    """Return the file that a path stands for, and its description."""
    file = _open(path)
    return file.path, file.voice if isinstance(file, OnnxBackend) else file.described_voice


def _open(voice: Path) -> "OnnxBackend | GeneratorCheckpoint":
    if (path := local_voice(voice)).suffix.lower() == ".onnx":
        return OnnxBackend.load(path)
    from sifivits.checkpoint.files import load_generator  # an export must not need torch

    return load_generator(path)
