"""A stored run owns its settings. A launch changes only those that the user has changed since."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, ValidationError

from sifivits.config.keys import DEFAULTS, dotted
from sifivits.config.loading import (
    BaseConfig,
    Setting,
    Settings,
    Written,
    read_written,
    resolve,
    validate,
)
from sifivits.config.migration import migrate
from sifivits.config.parsing import read_tree
from sifivits.config.schema import Config
from sifivits.utils.errors import UserError, did_you_mean, some_of
from sifivits.utils.files import atomic_write, write_json

CONFIG_FILE, GIVEN_FILE = "config.yaml", "given.json"


class Given(BaseModel):
    """What the user has given in all launches so far, by dotted key."""

    recipe: str | None = None
    files: dict[str, dict[str, Any]] = {}  # by the file's name, as each was last read
    command_line: dict[str, Any] = {}


class Launch(NamedTuple):
    config: Config
    notes: list[str]  # what the user should hear about the settings
    given: Given


def load_launch(
    source: str | None, overrides: Sequence[str], name: str, base_config: BaseConfig | None = None
) -> Launch:
    """The settings for a launch of the run `name`. Without a `source`, the run must exist."""
    written = read_written(source, overrides)
    root = {key: setting for key, setting in written.own.items() if key == "run.root"}
    folder = Path(validate(root).run.root) / name
    if source is not None and not any(folder.glob("G_*.pth")):  # it has nothing to keep yet
        config = resolve(written.recipe_settings, written.own, source, base_config)
        return Launch(config, written.notes, _updated(Given(), written))

    stored, given = _stored_settings(folder), _read_given(folder)
    if given.recipe and written.recipe and given.recipe != written.recipe:
        raise UserError(
            f"{folder} was started from the recipe {given.recipe}, not {written.recipe}. "
            "Leave out -c to resume it, or name a new run with -m."
        )
    changes = _file_changes(written, given, stored) | written.command_line
    stored.pop("run.root", None)  # the run is where it was found, which may be a new place
    notes = [*written.notes, *_kept_against_recipe(written, given, stored | changes)]
    dictionary = stored["data.dictionary"].value if "data.dictionary" in stored else None
    if dictionary and "data.dictionary" not in changes and not Path(str(dictionary)).exists():
        notes.append(f"{dictionary} is gone, so the run keeps the entries that it read.")
        del stored["data.dictionary"]
    config = resolve(stored, changes | root, source or str(folder / CONFIG_FILE), resuming=True)
    return Launch(config, notes, _updated(given, written))


def store_settings(folder: Path, config: Config, given: Given | None) -> None:
    with atomic_write(folder / CONFIG_FILE) as file:
        tree = config.model_dump(mode="json")
        yaml.safe_dump(tree, file, encoding="utf-8", allow_unicode=True, sort_keys=False)
    # Second: after a kill between the two, the same changes are simply applied again.
    if given is not None:
        write_json(folder / GIVEN_FILE, given.model_dump())


def _stored_settings(folder: Path) -> Settings:
    path = folder / CONFIG_FILE
    if path.is_file():
        tree = migrate(read_tree(path))
    elif any(folder.glob("G_*.pth")):  # the checkpoints were copied alone
        from sifivits.checkpoint_files import read_generator  # it imports torch

        path, checkpoint = read_generator(folder)
        tree = checkpoint["config"]
    else:
        runs = [each.parent.name for each in folder.parent.glob(f"*/{CONFIG_FILE}")]
        raise UserError(
            f"{folder} holds no run to resume.{did_you_mean(folder.name, runs)} "
            "Give -c CONFIG to start one, or run.root=DIR if the run is in another folder."
        )
    return {key: Setting(value, str(path), is_the_users=False) for key, value in dotted(tree)}


def _read_given(folder: Path) -> Given:
    path = folder / GIVEN_FILE
    try:
        return Given.model_validate_json(path.read_bytes()) if path.exists() else Given()
    except (OSError, ValidationError) as error:
        raise UserError(
            f"{path} cannot be read. Remove it. Every key of your config file then applies again."
        ) from error


def _file_changes(written: Written, given: Given, stored: Settings) -> Settings:
    """The keys that were added to the user's file, edited or removed since it was last read."""
    before = given.files.get(written.file_name or "", {})
    changes = {
        key: setting
        for key, setting in written.file.items()
        if key not in before or before[key] != setting.value
    }
    for key in before.keys() - written.file.keys() - given.command_line.keys():
        default = Setting(DEFAULTS.get(key), "the defaults", is_the_users=False)
        changes[key] = written.recipe_settings.get(key, default)
    return {
        key: setting
        for key, setting in changes.items()
        if key not in stored or stored[key].value != setting.value
    }


def _kept_against_recipe(written: Written, given: Given, settings: Settings) -> list[str]:
    own = {*written.file, *written.command_line, *given.command_line}
    kept = [
        key
        for key, setting in written.recipe_settings.items()
        if key not in own and key in settings and settings[key].value != setting.value
    ]
    if not kept:
        return []
    return [
        f"The run keeps its own {some_of(kept)}, where the recipe {written.recipe} has other "
        "values. To change one, give it as KEY=VALUE."
    ]


def _updated(given: Given, written: Written) -> Given:
    def values(settings: Settings) -> dict[str, Any]:
        return {key: setting.value for key, setting in settings.items()}

    files = {written.file_name: values(written.file)} if written.file_name else {}
    return Given(
        recipe=given.recipe or written.recipe,
        files=given.files | files,
        command_line=given.command_line | values(written.command_line),
    )
