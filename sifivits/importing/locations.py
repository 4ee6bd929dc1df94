"""Finding the file that the name of a voice stands for. This module does not import torch."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import platformdirs

from sifivits.checkpoint.builtin import voice_path
from sifivits.config.schema import PIPER_PREFIX
from sifivits.importing.piper_files import CARD_FILE, find_model
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.hub import HUB_PREFIX, download, repository_files

# Each kind of weight file. A kind that can do more comes earlier.
WEIGHT_FILES = (
    r"(?!D_|DUR_|.*\.(D|DUR)\.pth).*\.pth",
    r"model\.safetensors",
    r"pytorch_model\.bin",
    r".*\.ckpt",
    r".*\.onnx",
)
COMPANIONS = (
    *("config.json", "tokenizer_config.json", "vocab.json", "vocab.txt", "README.md"),
    CARD_FILE,
)
HEAD_BYTES = 2**20  # torch writes the names of the weights first


def locate(location: str) -> Path:
    """Return the weights that a base or a source names, or its run folder. This may download."""
    if location.startswith(PIPER_PREFIX):
        return find_model(location.removeprefix(PIPER_PREFIX))
    if location.startswith(HUB_PREFIX):
        return _download_voice(location)
    path = voice_path(location)
    if (path / "config.json").is_file() and not (path / "config.yaml").exists():  # not a run
        return path / _choose_weights(location, [child.name for child in path.iterdir()])
    return path


def is_on_hub(voice: Path) -> bool:
    return str(voice).startswith(HUB_PREFIX)


def local_voice(voice: Path) -> Path:
    """Download a VOICE that is `hf:OWNER/NAME`, and import it once if another trainer made it."""
    if not is_on_hub(voice):
        return voice
    if not is_foreign(path := _download_voice(voice.as_posix())):
        return path
    from sifivits.importing.importer import import_once

    return import_once(path, platformdirs.user_cache_path("sifivits") / "imported")


def is_foreign(path: Path) -> bool:
    """Whether another trainer wrote these weights. Nothing is loaded."""
    head, suffix = b"", path.suffix.lower()
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    if suffix == ".onnx":
        return b"\x12\x08sifivits" not in head[:32]  # the producer's name
    if suffix == ".pth":
        return b"enc_p." in head
    return suffix in (".ckpt", ".safetensors", ".bin") and not path.is_dir()


def _download_voice(location: str) -> Path:
    """`location` is `hf:OWNER/NAME`, which a folder or a file in that repository may follow."""
    if not (match := re.fullmatch(rf"{HUB_PREFIX}([\w.-]+/[\w.-]+)(?:/(.*))?", location)):
        raise UserError(f"{location} is not a repository's name. Write it as hf:OWNER/NAME.")
    repository, chosen = match[1], PurePosixPath(match[2] or "")
    files = list(map(PurePosixPath, repository_files(repository)))
    if chosen not in files:
        chosen /= _choose_weights(location, [x.name for x in files if x.parent == chosen])
    wanted = [*COMPANIONS, f"{chosen.name}.json"]
    if chosen.name.startswith("G_"):
        wanted += [chosen.name.replace("G", network, 1) for network in ("D", "DUR")]
    for file in files:
        is_description = chosen.suffix == ".ckpt" and file.name.endswith(".onnx.json")
        is_companion = file.parent == chosen.parent and (file.name in wanted or is_description)
        if is_companion or str(file) == "README.md":  # the card at the top has the licence
            download(repository, str(file))
    return download(repository, str(chosen))


def _choose_weights(place: str, names: Sequence[str]) -> str:
    for kind in WEIGHT_FILES:
        found = sorted(name for name in names if re.fullmatch(kind, name))
        steps = {int(x[1]): name for name in found if (x := re.fullmatch(r"G_(\d+)\.pth", name))}
        if len(found) == 1:
            return found[0]
        if steps and len(steps) == len(found):
            return steps[max(steps)]
        if found:
            raise UserError(
                f"{place} holds several voices: {some_of(found)}. "
                f"Name one of them, as in {place.rstrip('/')}/{found[0]}."
            )
    raise UserError(
        f"{place} holds no .pth, .onnx, .ckpt or model.safetensors. Check the name. If the voice "
        "is in a folder there, add that folder to the name."
    )
