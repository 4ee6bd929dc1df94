"""Starting a new run from another run's weights."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from sifivits.checkpoint_files import FILE_NAME, Checkpoint, checkpoint_path, read_checkpoint
from sifivits.config.keys import differences
from sifivits.config.schema import Config, FinetuneConfig
from sifivits.training.state import State
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


def find_files(generator: Path, config: FinetuneConfig) -> dict[str, Path]:
    """The file for each network that has one."""
    files = {"G": generator}
    name = FILE_NAME.fullmatch(generator.name)
    for network, key in {"D": "discriminator", "DUR": "duration_discriminator"}.items():
        if (given := getattr(config, key)) is not None:
            if not Path(given).is_file():
                raise UserError(f"finetune.{key}: {given} is not a file. Mend it or leave it out.")
            files[network] = Path(given)
        elif name:
            beside = checkpoint_path(generator.parent, network, int(name["step"]))
            if beside.exists():
                files[network] = beside
    return files


def load_base(
    state: State, files: dict[str, Path], *, symbols: Sequence[str], speakers: Sequence[str]
) -> None:
    """Load every weight whose name and shape fit. Optimisers and the step start afresh."""
    for name, learner in state.learners.items():
        if name not in files:
            log.info("%s is left fresh: the base has no %s file.", name, name)
            continue
        base = read_checkpoint(files[name])
        weights = dict(base["model"])
        if name == "G":
            _warn_of_other_meanings(base, state.config)
            for table, key, names in [
                ("symbols", "text_encoder.embedding.weight", symbols),
                ("speakers", "speakers.weight", speakers),
            ]:
                weights[key] = _rows_by_name(weights[key], old=base[table], new=names)
                if new := [repr(each) for each in names if each not in base[table]]:
                    log.info("New %s, which start from the base's mean: %s.", table, some_of(new))
        _load_what_fits(learner.network, weights, name, files[name])


def _rows_by_name(table: Tensor, *, old: Sequence[str], new: Sequence[str]) -> Tensor:
    rows = dict(zip(old, table, strict=True))
    return torch.stack([rows.get(name, table.mean(0)) for name in new])


def _load_what_fits(network: nn.Module, weights: dict[str, Tensor], name: str, path: Path) -> None:
    own = network.state_dict()
    fits = {key for key in own if key in weights and weights[key].shape == own[key].shape}
    # A layer is taken whole or not at all: an old bias or norm beside a new weight means nothing.
    broken = {_layer(key) for key in own.keys() - fits}
    fitting = {key: weights[key] for key in own if _layer(key) not in broken}
    if not fitting:
        raise UserError(f"{path}: none of its weights fit {name}. Check the file and the sizes.")
    network.load_state_dict(fitting, strict=False)

    totals, loaded = Counter(map(_part, own)), Counter(map(_part, fitting))
    parts = [
        part if count == totals[part] else f"{part} ({count} of {totals[part]} tensors)"
        for part, count in loaded.items()
    ]
    fresh = dict.fromkeys(_layer(key) for key in own if key not in fitting)
    log.info("%s loaded from %s: %s.", name, path, ", ".join(parts))
    log.info("%s left fresh: %s.", name, some_of(fresh) or "nothing")
    if unused := dict.fromkeys(_layer(key) for key in weights if key not in own):
        log.info("%s has no place for: %s.", name, some_of(unused))


def _layer(key: str) -> str:
    return key.partition(".parametrizations.")[0].removesuffix(".weight").removesuffix(".bias")


def _part(key: str) -> str:
    return key.removeprefix("judges.").partition(".")[0]


def _warn_of_other_meanings(base: Checkpoint, config: Config) -> None:
    for key, change in differences(old=Config.model_validate(base["config"]), new=config).items():
        if key.startswith(("audio.", "excitation.", "data.frontend")):
            log.warning("Unlike the base, so the weights must adapt: %s", change)
