"""Checkpoint loading and file names. `docs/architecture.md` describes the format.

This module imports torch only to read or write a file, so that `sifivits prepare` starts fast.
"""

import io
import logging
import pickle
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sifivits.checkpoint.builtin import is_built_in
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.checkpoint.migration import migrate
from sifivits.checkpoint.provenance import Terms, read_figures
from sifivits.config.schema import BUILT_IN_VOICE
from sifivits.utils import system
from sifivits.utils.errors import UserError
from sifivits.utils.files import write_bytes
from sifivits.utils.hub import hub_name

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
NETWORKS = ("G", "D", "DUR")
FILE_NAME = re.compile(r"(?P<network>G|D|DUR)_(?P<step>0|[1-9][0-9]*)\.pth")
IMPORT_HINT = "For a voice of another VITS trainer, run `sifivits import-vits` first."

StateDict = dict[str, Any]


class DamagedCheckpointError(UserError):
    """The file is missing or incomplete, so the caller may try an older one."""


class GeneratorCheckpoint(NamedTuple):
    """A `G_*.pth` or a weights export."""

    path: Path
    voice: VoiceMetadata
    content: StateDict

    def __reduce__(self) -> tuple[Any, ...]:
        """Another rank maps the file itself, so that no weights pass through shared memory."""
        return partial(load_generator, verify=False), (self.path,)

    @property
    def terms(self) -> Terms:
        origin, name = self.voice.provenance, self.voice.imported_from or short_name(self.path)
        return Terms(name=name, licence=origin.licence, credit=origin.credit)

    @property
    def inference_weights(self) -> StateDict:
        """The EMA of the weights, if the file has one."""
        return self.content["model"] | self.content.get("average", {})

    def recordings(self, kind: Literal["trained", "held_out"]) -> frozenset[str]:
        """The audio hashes of the clips that the weights were trained on, or that were held out."""
        if "recordings" not in self.content:
            return frozenset()
        packed = self.content["recordings"][kind].numpy().tobytes()
        return frozenset(re.findall(".{16}", packed.hex()))

    @property
    def described_voice(self) -> VoiceMetadata:
        """The voice, with the figures that its run folder holds for this step."""
        if not FILE_NAME.fullmatch(self.path.name):
            return self.voice
        figures = read_figures(self.path.parent, self.content["step"])
        return self.voice.with_provenance(figures=self.voice.provenance.figures | figures)


def checkpoint_path(folder: Path, network: str, step: int) -> Path:
    return folder / f"{network}_{step}.pth"


def short_name(path: Path) -> str:
    """A name for a voice's file that shows no local path: `run/G_5.pth`, or `voice.pth`."""
    if is_built_in(path):
        return BUILT_IN_VOICE
    if repository := hub_name(path):
        return repository
    if FILE_NAME.fullmatch(path.name):
        return f"{path.absolute().parent.name}/{path.name}"
    return path.name


def saved_steps(folder: Path, networks: tuple[str, ...] = NETWORKS) -> list[int]:
    """The steps for which any of these networks has a file, newest first."""
    names = (FILE_NAME.fullmatch(path.name) for path in folder.glob("*.pth"))
    steps = {int(name["step"]) for name in names if name and name["network"] in networks}
    return sorted(steps, reverse=True)


def load_checkpoint(path: Path, *, verify: bool = True) -> StateDict:
    """Load and migrate one file. Its tensors are memory-mapped, so unused ones cost no memory.

    Pass `verify=False` only for a file whose checksums this launch has already verified.
    """
    import torch

    if not path.is_file():
        raise DamagedCheckpointError(f"{path} does not exist. Check the path.")
    try:
        if verify:  # torch.load ignores the checksums, and would load flipped bits
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():
                    raise zipfile.BadZipFile(f"bad checksum in {member}")
        # On Windows, a mapped file could be neither replaced nor pruned.
        content = torch.load(path, "cpu", weights_only=True, mmap=not system.IS_WINDOWS)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} holds more than tensors and plain values, and loading it could run code. "
            f"Use a checkpoint that sifivits wrote. {IMPORT_HINT}"
        ) from error
    except PermissionError as error:
        raise UserError(
            f"{path}: cannot be read ({error.strerror}). Check its permissions."
        ) from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError) as error:
        raise DamagedCheckpointError(
            f"{path} is damaged or is not a checkpoint ({error}). Copy it again, or use another."
        ) from error
    if not isinstance(content, dict) or not {"format_version", "model"} <= content.keys():
        raise UserError(
            f"{path} was not written by sifivits. Use a checkpoint from a sifivits run. "
            f"{IMPORT_HINT}"
        )
    if content["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format {content['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sifivits."
        )
    return migrate(content)


def load_generator(location: Path, *, verify: bool = True) -> GeneratorCheckpoint:
    """Load a `G_*.pth`, or the newest undamaged one in a run folder."""
    if location.suffix == ".onnx":
        raise UserError(f"{location}: this command cannot use an .onnx. Use its run, or a .pth.")
    if str(location).startswith("builtin:") and not location.exists():
        raise UserError(
            f"{location} does not exist. The only built-in voice is {BUILT_IN_VOICE}, which you "
            "can fine-tune to another language."
        )
    if not location.is_dir():
        content = load_checkpoint(location, verify=verify)
        if "symbols" not in content:
            raise UserError(f"{location} is a discriminator. Use the G_*.pth beside it.")
        return GeneratorCheckpoint(location, VoiceMetadata.from_stored(content, location), content)
    for step in saved_steps(location, ("G",)):
        try:
            return load_generator(checkpoint_path(location, "G", step))
        except DamagedCheckpointError as error:
            log.warning("%s Trying an older checkpoint.", error)
    raise UserError(
        f"{location} holds no usable G_<step>.pth. Name a run folder, like logs/demo. {IMPORT_HINT}"
    )


def save_weights(path: Path, content: StateDict) -> None:
    """Write a file that is not part of a run's checkpoint set. Its step defaults to 0."""
    import torch

    encoded = io.BytesIO()  # torch would hide the cause of a failed write
    torch.save({"format_version": FORMAT_VERSION, "step": 0, "iteration": 0} | content, encoded)
    write_bytes(path, encoded.getvalue())


@contextmanager
def wrap_weight_errors(place: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "loading state_dict" not in str(error):
            raise
        raise UserError(
            f"{place}: the stored weights do not fit the stored config. Restore the original files."
        ) from error
