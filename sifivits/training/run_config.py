"""The config of one launch. A stored run owns its settings, and only the user's changes apply."""

import json
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

import sifivits
from sifivits.checkpoint.files import GeneratorCheckpoint, load_generator, saved_steps, short_name
from sifivits.checkpoint.migration import REMOVED, migrate, removal_note
from sifivits.config.keys import DEFAULTS, differences, flatten, keys_with, settings_of
from sifivits.config.layers import (
    ConfigLayers,
    Setting,
    Settings,
    as_settings,
    known_settings,
    read_layers,
    values_of,
)
from sifivits.config.loading import LENGTH_KEYS, is_unset, resolve, validate, with_implied
from sifivits.config.parsing import read_tree, write_yaml
from sifivits.config.schema import Config, Role
from sifivits.utils.errors import UserError, did_you_mean, some_of
from sifivits.utils.files import atomic_write, read_json, wrap_write_errors, write_json
from sifivits.utils.system import name_fault, shell_command

CONFIG_FILE, USER_SETTINGS_FILE = "config.yaml", "given.json"
LAUNCHES_FILE = "launches.jsonl"


class UserSettings(BaseModel):
    """What the user gave on earlier launches, by dotted key. It shows what has changed since."""

    recipe: str | None = None
    recipe_values: dict[str, Any] = {}  # as the recipe had them when the run started
    file_name: str | None = None
    file: dict[str, Any] = {}  # as it was last read
    command_line: dict[str, Any] = {}  # of all launches
    resolved: dict[str, Any] = {}  # as written to `config.yaml`, so that edits there are noticed


class LaunchConfig(NamedTuple):
    config: Config
    folder: Path  # of the run
    notes: list[str]  # messages for the user about the settings
    user_settings: UserSettings
    started: float  # the monotonic time, from which a budget counts
    parent: Path | None = None  # the checkpoint to branch from, until the branch has its own
    base: GeneratorCheckpoint | None = None  # if the config has inherited from it


class StoredRun(NamedTuple):
    settings: Settings  # as its last launch resolved them
    edits: Settings  # what the user has changed in its `config.yaml` since then
    given: UserSettings
    notes: list[str]


def load_launch_config(
    source: str | None, overrides: Sequence[str], name: str, parent: Path | None = None
) -> LaunchConfig:
    """Resolve the settings for a launch of the run `name`. Without a `source`, it must exist."""
    started, layers = time.monotonic(), read_layers(source, overrides)
    if parent is not None:
        parent = parent.absolute()
        if not _is_pruned(parent):
            parent, stored = _read_parent(parent)
    folder, root = _find_folder(name, source, layers, parent)
    if parent is not None and has_checkpoints(folder):
        _check_is_branch(folder, parent)
        parent = None
    elif parent is not None and _is_pruned(parent):
        raise UserError(f"{parent} does not exist. Check the path.")
    is_new = source is not None and parent is None and not has_checkpoints(folder)
    if source and not is_new and Path(source).resolve() == (folder / CONFIG_FILE).resolve():
        layers.file, layers.file_name = {}, None  # it is read with the stored run
    _check_keys(layers)
    if is_new:
        base_config, base = _base_config(layers)
        config = resolve(layers.recipe, layers.user, str(source), base=base_config)
        given = _updated(UserSettings(), layers)
        return LaunchConfig(config, folder, layers.notes, given, started, base=base)

    if parent is None:
        stored = _read_run(folder)
    if stored.given.recipe and layers.recipe_name not in (None, stored.given.recipe):
        raise UserError(
            f"{folder} was started from the recipe {stored.given.recipe}, not "
            f"{layers.recipe_name}. Leave out -c to resume it, or name a new run with -m."
        )
    changes, given = _changes(stored, layers) | root, _updated(stored.given, layers)
    notes = [*layers.notes, *stored.notes, *_recipe_notes(stored, layers)]
    notes += _forget_missing_dictionary(stored.settings, changes)
    # A longer run stretches even a cosine whose end the user once set.
    pinned = {*given.file, *given.command_line} - {"schedule.steps", "schedule.fitted"}
    config = resolve(stored.settings, changes, source or str(folder / CONFIG_FILE), pinned=pinned)
    return LaunchConfig(config, folder, notes, given, started, parent)


def has_checkpoints(folder: Path) -> bool:
    # A kill while a set is renamed may leave only its discriminators under their final names.
    return bool(saved_steps(folder))


def check_run_folder(folder: Path) -> None:
    """Refuse to replace a config or a filelist that the user wrote."""
    own_files = (folder / USER_SETTINGS_FILE, folder / "train.log")
    is_run = has_checkpoints(folder) or any(map(Path.exists, own_files))
    for path in (folder / name for name in (CONFIG_FILE, "corpus/train.csv", "corpus/val.csv")):
        if path.exists() and not is_run:
            raise UserError(
                f"{path} would be replaced by the run's own file. "
                "Rename that file, or name another run with -m."
            )


def store_settings(folder: Path, config: Config, user_settings: UserSettings | None) -> None:
    with atomic_write(folder / CONFIG_FILE) as file:
        write_yaml(config.model_dump(mode="json"), file)
    # This comes second. After a kill between the two, the same changes are simply applied again.
    if user_settings is not None:
        content = user_settings.model_dump() | {"resolved": settings_of(config)}
        write_json(folder / USER_SETTINGS_FILE, content)


def _find_folder(
    name: str, source: str | None, layers: ConfigLayers, parent: Path | None
) -> tuple[Path, Settings]:
    """The run's folder, and its `run.root`. A stored root does not count, because runs move."""
    if not (parts := Path(name).parts) or ".." in parts or name_fault(parts[-1]):
        raise UserError(f"-m {name} is not a name for a run's folder. Use a name such as my_voice.")
    root, home = layers.user.get("run.root"), Path(source or "").absolute().parent
    if source and home.name == name and _is_stored_config(source):
        root = layers.command_line.get("run.root", Setting(str(home.parent), source))
    if root is None and parent is not None and (parent.parent / CONFIG_FILE).is_file():
        root = Setting(str(parent.parent.parent), str(parent))
    settings = {"run.root": root or Setting(DEFAULTS["run.root"], "the defaults")}
    return Path(validate(settings).run.root).absolute() / name, settings


def _is_stored_config(path: str) -> bool:
    return Path(path).name == CONFIG_FILE and has_checkpoints(Path(path).parent)


def _check_keys(layers: ConfigLayers) -> None:
    """Refuse unknown keys. A removed key may keep its default, or a value that a run stored."""
    removed = {key: setting for key, setting in layers.user.items() if removal_note(key)}
    if problems := [
        f"{setting.place}: {removal_note(key)} Remove {key}."
        for key, setting in removed.items()
        if setting.value != REMOVED[key][0] and not _is_stored_config(setting.place)
    ]:
        raise UserError("\n".join(problems))
    layers.notes += migrate({"config": values_of(removed)})["notes"]
    known = known_settings({key: layers.user[key] for key in layers.user if key not in removed})
    layers.file = {key: setting for key, setting in layers.file.items() if key in known}
    layers.command_line = {key: known[key] for key in layers.command_line if key in known}


def _base_config(layers: ConfigLayers) -> tuple[Config | None, GeneratorCheckpoint | None]:
    finetune = validate(layers.recipe | layers.user).finetune
    if finetune.inherit is False or not finetune.base:
        return None, None
    from sifivits.training.finetune.base import config_to_inherit  # late, as it needs torch

    base, has_discriminators, stored = config_to_inherit(finetune)
    if stored and not stored.voice.has_text:  # the text side starts with nothing to preserve
        layers.recipe.pop("optimizer.gentle_parts", None)
    sizes = {*keys_with(Role.FIXED)} & {*keys_with(Role.INHERITED)}
    chosen = [key for key in layers.recipe if key in sizes]
    recipe = validate(layers.recipe)
    if not has_discriminators and any(key.startswith("discriminator.") for key in chosen):
        base = base.model_copy(update={"discriminator": recipe.discriminator})
    changes = differences(old=recipe, new=base)
    unfit = [changes[key] for key in chosen if key in changes and key not in layers.user]
    if unfit and finetune.inherit is None:
        raise UserError(
            f"finetune.base has other sizes than the recipe {layers.recipe_name} "
            f"({some_of(unfit, 3)}). To train at the base's sizes, use the recipe finetune, or set "
            "finetune.inherit=true. To train at the recipe's sizes, remove finetune.base."
        )
    return base, stored


def _read_run(folder: Path) -> StoredRun:
    path, given = folder / CONFIG_FILE, _read_user_settings(folder)
    if not path.is_file() and not has_checkpoints(folder):
        runs = [config.parent.name for config in folder.parent.glob(f"*/{CONFIG_FILE}")]
        raise UserError(
            f"{folder} holds no run to resume.{did_you_mean(folder.name, runs)} "
            "Give -c CONFIG to start one, or run.root=DIR if the run is in another folder."
        )
    written = dict(flatten(read_tree(path))) if path.is_file() else {}
    recorded, notes = given.resolved or written, list[str]()
    if not given.resolved and has_checkpoints(folder):  # they were copied without `given.json`
        saved = load_generator(folder)
        recorded, notes = settings_of(saved.voice.config) | written, saved.content["notes"]
    # Edits are not migrated, so that a deleted line selects no old default.
    edits = {
        key: Setting(value, str(path))
        for key, value in written.items()
        if key not in recorded or value != recorded[key]
    }
    content = migrate({"config": recorded, "step": max(saved_steps(folder, ("G",)), default=0)})
    settings = as_settings(dict(flatten(content["config"])), path)
    return StoredRun(settings, edits, given, content["notes"] or notes)


def _read_parent(location: Path) -> tuple[Path, StoredRun]:
    """The settings at the checkpoint's step. Its run's config adds the paths and the last step."""
    path, voice, content = load_generator(location)
    settings = as_settings(settings_of(voice.config), path)
    if (path.parent / CONFIG_FILE).is_file():
        run = _read_run(path.parent)
        latest, keys = values_of(run.settings | run.edits), {*keys_with(Role.PATH), *LENGTH_KEYS}
        settings |= as_settings({key: latest[key] for key in keys & latest.keys()}, path.parent)
    return path, StoredRun(settings, {}, _read_user_settings(path.parent), content["notes"])


def _is_pruned(parent: Path) -> bool:
    return not parent.exists() and (parent.parent / CONFIG_FILE).is_file()


def _check_is_branch(folder: Path, parent: Path) -> None:
    """The command that made a branch also resumes it."""
    if load_generator(folder).voice.provenance.parent != short_name(parent):
        raise UserError(
            f"{folder} exists, and is not a branch of {parent}. Name a new run with -m. "
            "To resume this run, leave out --from."
        )


def record_launch(folder: Path, step: int, parent: Path | None) -> None:
    record = {
        "time": datetime.now().astimezone().isoformat(timespec="seconds"),
        "version": sifivits.__version__,
        "command": shell_command(*sys.argv),
        "directory": str(Path.cwd()),
        "step": step,
        "parent": str(parent) if parent else None,
    }
    with wrap_write_errors(folder), (folder / LAUNCHES_FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def _read_user_settings(folder: Path) -> UserSettings:
    path = folder / USER_SETTINGS_FILE
    advice = "Remove it. Every key of your config file then applies again."
    return read_json(path, UserSettings, advice) if path.exists() else UserSettings()


def _changes(stored: StoredRun, layers: ConfigLayers) -> Settings:
    """The one layer that a launch adds to a stored run: all that the user has changed since."""
    changes = stored.edits | _file_changes(stored.given, layers) | layers.command_line
    before = values_of(stored.settings)

    def is_change(key: str, setting: Setting) -> bool:
        if is_unset(key, setting):
            return False  # the run keeps what was chosen for it
        is_adjusted = key == "schedule.steps" or key in keys_with(Role.AUTO)
        if is_adjusted and stored.given.command_line.get(key) == setting.value:
            return False  # a repeated override must not undo what the run has made of it
        return key in layers.command_line or key not in before or setting.value != before[key]

    return {key: setting for key, setting in changes.items() if is_change(key, setting)}


def _file_changes(earlier: UserSettings, layers: ConfigLayers) -> Settings:
    """The keys that were added, edited or removed in the user's file since it was last read."""
    changes = {
        key: setting
        for key, setting in layers.file.items()
        if key not in earlier.file or earlier.file[key] != setting.value
    }
    removed = earlier.file.keys() - layers.file.keys() - earlier.command_line.keys()
    if removed and layers.file_name == earlier.file_name:  # these get what a new run would have
        fresh = DEFAULTS | values_of(with_implied(layers.recipe | layers.user, layers.recipe, ""))
        changes |= as_settings({key: fresh[key] for key in removed & fresh.keys()}, "the defaults")
    return changes


def _forget_missing_dictionary(stored: Settings, changes: Settings) -> list[str]:
    path = stored["data.dictionary"].value if "data.dictionary" in stored else None
    if not path or "data.dictionary" in changes or Path(str(path)).exists():
        return []
    del stored["data.dictionary"]
    return [f"{path} no longer exists, so the run keeps the entries that it has already read."]


def _recipe_notes(stored: StoredRun, layers: ConfigLayers) -> list[str]:
    own, at_start = values_of(stored.settings | stored.edits), stored.given.recipe_values
    kept = [
        key
        for key, value in values_of(layers.recipe).items()
        if key in own
        and key not in {*layers.user, *stored.given.command_line}
        and value not in (own[key], at_start.get(key, own[key]))
    ]
    if not kept:
        return []
    return [
        f"The run keeps its own {some_of(kept)}, although the recipe {layers.recipe_name} now has "
        "other values. To change one, give it as KEY=VALUE."
    ]


def _updated(earlier: UserSettings, layers: ConfigLayers) -> UserSettings:
    update: dict[str, Any] = {"command_line": earlier.command_line | values_of(layers.command_line)}
    if layers.file_name:
        update |= {"file_name": layers.file_name, "file": values_of(layers.file)}
    if not earlier.recipe:
        update |= {"recipe": layers.recipe_name, "recipe_values": values_of(layers.recipe)}
    return earlier.model_copy(update=update)
