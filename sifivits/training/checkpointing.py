"""Saving, pruning and resuming checkpoint sets. A set is the G, D and DUR files of one step."""

import itertools
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sifivits.checkpoint.files import (
    NETWORKS,
    DamagedCheckpointError,
    GeneratorCheckpoint,
    StateDict,
    checkpoint_path,
    load_checkpoint,
    load_generator,
    saved_steps,
)
from sifivits.config.checks import OPTIMIZERS, ineffective_settings
from sifivits.config.keys import differences, keys_with
from sifivits.config.schema import G2P_FRONTENDS, Config, Role
from sifivits.data_utils.preprocess.corpus import Corpus
from sifivits.data_utils.preprocess.prepare import Inherited
from sifivits.data_utils.preprocess.split import SplitHistory
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


def save_set(files: dict[str, StateDict], folder: Path) -> None:
    """Write all three files under temporary names, and only then rename them."""
    step = files["G"]["step"]
    # This tells the set from another run's set of the same step, and is the same on every rerun.
    set_id = repr(sum(float(weight.double().sum()) for weight in files["G"]["model"].values()))
    try:
        for name, content in files.items():
            with _partial_path(folder, name, step).open("wb") as file:
                torch.save(content | {"network": name, "set_id": set_id}, file)
                file.flush()
                os.fsync(file.fileno())
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        for name in NETWORKS:
            _partial_path(folder, name, step).unlink(missing_ok=True)
        cause = error.__context__ or error
        raise UserError(
            f"{folder}: step {step} could not be saved ({cause}). Earlier checkpoints are intact. "
            "Free some space and run again."
        ) from error
    _commit(folder, step)


def prune(folder: Path, *, keep: int, protected: set[int]) -> None:
    for old in set(saved_steps(folder)[keep:] if keep else []) - protected:
        for name in NETWORKS:
            checkpoint_path(folder, name, old).unlink(missing_ok=True)


def load_set(folder: Path, step: int) -> dict[str, StateDict]:
    """Load a set that `latest_valid_checkpoint` has verified."""
    paths = {name: checkpoint_path(folder, name, step) for name in NETWORKS}
    return {name: load_checkpoint(path, verify=False) for name, path in paths.items()}


def latest_valid_checkpoint(folder: Path) -> GeneratorCheckpoint | None:
    """Return G of the newest set whose three files load, or None if the run has saved nothing."""
    steps = saved_steps(folder)
    if steps:
        _commit(folder, steps[0])  # after a kill between the renames, the other files are complete
    for stale in folder.glob("*.pth.partial"):
        stale.unlink()
    for step in steps:
        try:
            verify_set(folder, step)
        except DamagedCheckpointError as error:
            log.warning("Step %d cannot be resumed: %s", step, error)
        else:
            return load_generator(checkpoint_path(folder, "G", step), verify=False)
    if steps:
        raise UserError(
            f"{folder} has checkpoints, but no complete set of G, D and DUR. Restore one, or name "
            "a new run with -m. finetune.base can start that run from an undamaged G."
        )
    return None


def quarantine_newer(folder: Path, step: int) -> None:
    """Rename the broken sets after `step`, so that they are neither overwritten nor counted."""
    newer = (saved for saved in saved_steps(folder) if saved > step)
    for path in (checkpoint_path(folder, name, saved) for saved in newer for name in NETWORKS):
        if path.exists():
            names = (path.with_suffix(f".pth.set-aside-{n}") for n in itertools.count(1))
            renamed = path.rename(next(name for name in names if not name.exists()))
            log.warning("%s is kept as %s.", path, renamed.name)


def check_resumed_config(saved: GeneratorCheckpoint, config: Config, *, is_branch: bool) -> None:
    """Refuse changes that the stored weights and optimiser states cannot follow."""
    stored, folder = saved.voice.config, saved.path.parent
    if unknown := saved.voice.ignored_settings:
        raise UserError(
            f"{saved.path} was trained with settings that this release does not know "
            f"({some_of(unknown)}). It can speak, and it can be the finetune.base of a new run."
        )
    fixed, changes = _fixed_keys(stored, config), config_changes(stored, config)
    fixed = {key for key in fixed if not (is_branch and key.startswith("discriminator."))}
    if refused := [change for key, change in changes.items() if key in fixed]:
        raise UserError(
            f"{folder} was trained with other settings ({'; '.join(refused)}). "
            "Change them back, or name a new run with -m and start it from finetune.base."
        )
    base, first = config.finetune.base, stored.finetune.base
    # Only the names are compared, because a project's folder may have moved.
    if base and (first is None or Path(first).name != Path(base).name):
        raise UserError(
            f"{folder} has checkpoints of its own, so finetune.base would do nothing. "
            f"Name a new run with -m, or set it back to {first or 'null'} to resume."
        )


def check_resumed_corpus(saved: GeneratorCheckpoint, corpus: Corpus, fingerprint: str) -> None:
    """Refuse new symbols, new speakers and a different corpus. Log the other changes."""
    voice, folder = saved.voice, saved.path.parent
    for kind, known, needed in [
        ("symbols", voice.symbols, corpus.symbols.symbols),
        ("speakers", voice.speakers, corpus.speakers),
    ]:
        if new := sorted(set(needed) - set(known)):
            message = (
                f"The corpus has {kind} that {folder} lacks: {some_of(map(repr, new))}. "
                f"To add them in a new run, give -m NEW --from {saved.path}."
            )
            if kind == "speakers" and len(known) == 1:
                message += (
                    " To train them as the run's one speaker, "
                    f"write data.train as [{{path: CORPUS, speaker: {known[0]}}}]."
                )
            raise UserError(message)
    trained = read_history(saved).trained
    if trained and trained.isdisjoint(clip.audio_hash for clip in corpus.clips):
        raise UserError(
            f"{folder} was trained on other recordings: this corpus shares none with it. Name a "
            f"new run with -m. To start that run from this voice, set finetune.base={folder}."
        )
    log_changes(saved, corpus, fingerprint)


def log_changes(saved: GeneratorCheckpoint, corpus: Corpus, fingerprint: str) -> None:
    voice = saved.voice
    for change in config_changes(voice.config, corpus.config).values():
        log.info("Changed since the checkpoint: %s", change)
    if voice.dictionary != corpus.dictionary:
        log.info("Changed since the checkpoint: the dictionary.")
    if saved.content["corpus"] not in (None, fingerprint):
        log.warning("The training clips have changed since the checkpoint.")


def read_history(saved: GeneratorCheckpoint) -> SplitHistory:
    return SplitHistory(saved.recordings("trained"), saved.recordings("held_out"))


def unfit_layers(own: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> list[str]:
    """A layer is loaded completely or not at all. An old bias beside a new weight means nothing."""
    unfit = (key for key in own if key not in stored or stored[key].shape != own[key].shape)
    return list(dict.fromkeys(map(layer_of, unfit)))


def layer_of(key: str) -> str:
    return key.partition(".parametrizations.")[0].removesuffix(".weight").removesuffix(".bias")


def history_state_dict(history: SplitHistory) -> dict[str, torch.Tensor]:
    """Eight bytes for each recording."""
    packed = {
        name: bytearray.fromhex("".join(sorted(getattr(history, name))))
        for name in ("trained", "held_out")
    }
    return {name: torch.from_numpy(np.frombuffer(packed[name], np.uint8)) for name in packed}


def resumed_inheritance(saved: GeneratorCheckpoint, config: Config) -> Inherited:
    old, new = ((one.data.val_clips, one.data.split_seed) for one in (saved.voice.config, config))
    return Inherited(saved.voice.dictionary, read_history(saved)._replace(is_final=old == new))


def config_changes(stored: Config, config: Config) -> dict[str, str]:
    ignored = {*ineffective_settings(stored), *keys_with(Role.PATH)}  # a checkpoint has no paths
    changes = differences(old=stored, new=config)
    return {key: change for key, change in changes.items() if key not in ignored}


def verify_set(folder: Path, step: int) -> None:
    set_ids = set()
    for name in NETWORKS:
        content = load_checkpoint(path := checkpoint_path(folder, name, step))
        if content["step"] != step:
            raise DamagedCheckpointError(f"{path} holds step {content['step']}.")
        is_its_network = content.get("network", name) == name and ("symbols" in content) == (
            name == "G"
        )
        set_ids.add(content.get("set_id"))
        if not is_its_network or "optimizer" not in content or len(set_ids) > 1:
            raise DamagedCheckpointError(f"{path} belongs to another network or another run.")


def _fixed_keys(stored: Config, config: Config) -> set[str]:
    """Besides the keys of `Role.FIXED`, some keys are fixed only under a condition."""
    both = (stored, config)
    is_fixed = dict.fromkeys(keys_with(Role.FIXED), True) | {
        "data.language": config.data.frontend in G2P_FRONTENDS,
        "train.default_epochs": config.train.default_epochs is not None,
        "data.context_model": any(one.data.context_model is None for one in both),
        "model.languages": any(len(one.model.languages or ()) > 1 for one in both),
    }
    for network, section in OPTIMIZERS.items():  # Muon's rate may change, but not come or go
        rates = [one.optimizer.of(network).muon_learning_rate for one in both]
        is_fixed[f"{section}.muon_learning_rate"] = None in rates
    return {key for key in is_fixed if is_fixed[key]}


def _partial_path(folder: Path, name: str, step: int) -> Path:
    return checkpoint_path(folder, name, step).with_suffix(".pth.partial")


def _commit(folder: Path, step: int) -> None:
    for name in reversed(NETWORKS):  # G comes last, because other tools watch for it
        if (partial := _partial_path(folder, name, step)).exists():
            partial.replace(checkpoint_path(folder, name, step))
