"""A config from its recipe, its file and the command line, in that order."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from sifivits.config import flat, limits
from sifivits.config.checks import conflicts, idle_settings
from sifivits.config.keys import DEFAULTS, SECTIONS, SHAPING, dotted, nested, settings_of
from sifivits.config.parsing import parse_yaml, read_tree, unique_keys
from sifivits.config.schema import BUILT_IN_CORPUS, PIPER_PREFIX, READING, Config
from sifivits.utils.errors import UserError, did_you_mean

# A wheel carries the checkout's `configs/` folder inside the package.
_PACKAGED = Path(__file__).with_name("recipes")
RECIPES = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "configs"

CORPORA = ("data.train", "data.val")
INPUT_PATHS = (*CORPORA, "data.dictionary", *flat.FINETUNE_SOURCES)
PATHS = (*INPUT_PATHS, "run.root", "data.cache_dir")
# What `finetune.inherit` takes from the base.
INHERITED = (*SHAPING, *(f"data.{key}" for key in READING))
# A new corpus may need more of these than its base has.
FROM_THE_CORPUS = ("model.tones", "model.languages", "model.context_channels")
THE_BASE = "finetune.base"
CORPUS_FORMS = (
    "should be a path, or several in [ ], each of which may be "
    "{path: ..., format: ..., speaker: ..., language: ...} with a format that data.format takes"
)


class Setting(NamedTuple):
    value: Any
    place: str  # where it was written, for messages

    @property
    def is_the_users(self) -> bool:
        return self.place != THE_BASE and Path(self.place).parent != RECIPES


FLAT_FRONTEND = Setting("auto", "the flat format")  # which names none, as it was made for Japanese


class LoadedConfig(NamedTuple):
    config: Config
    notes: list[str]  # what the user should hear about the file


def load_config(
    source: str | Path,
    overrides: Sequence[str] = (),
    base_config: Callable[[Config], Config] | None = None,
) -> LoadedConfig:
    """Load and check a file or recipe, with `KEY=VALUE` overrides. Paths become absolute.

    `base_config` finds the config of a config's `finetune.base`, for `finetune.inherit`.
    """
    notes: list[str] = []
    settings = _read_with_bases(_locate(str(source), Path()), notes, chain=())
    settings.update(_parse_override(override) for override in overrides)
    settings = _known_settings(settings)
    written = _validate(settings)
    if base_config and written.finetune.inherit and written.finetune.base:
        if settings.get("data.frontend") is FLAT_FRONTEND:
            del settings["data.frontend"]
        settings = _inherited(written, base_config(written)) | settings
    for key in idle_settings(_validate(settings)):
        if not settings[key].is_the_users:  # the leftovers of others are no mistake
            del settings[key]
    given = {key for key, setting in settings.items() if setting.is_the_users}
    if given & {"audio.f0_min", "audio.f0_max"}:
        settings.setdefault("data.f0_limits", Setting("fixed", str(source)))
    config = _validate(settings)
    if problems := [f"{source}: {problem}" for problem in conflicts(config)]:
        raise UserError("\n".join(problems))
    return LoadedConfig(config, notes)


def _inherited(written: Config, base: Config) -> dict[str, Setting]:
    """Without the settings that belong to a language model or front end that is replaced."""
    offered = settings_of(base)
    taken = {key for key in offered if key.startswith(INHERITED)} - {*FROM_THE_CORPUS}
    if written.data.context_model not in (None, base.data.context_model):
        taken -= {"data.context_layer", "data.context_revision"}
    if written.data.frontend == "japanese" and base.data.frontend != "japanese":
        taken.remove("data.language")
    return {key: Setting(offered[key], THE_BASE) for key in taken}


def recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}


def _locate(name: str, folder: Path, named_in: str = "") -> Path:
    shipped = recipes()
    if name in shipped:
        return shipped[name]
    for path in (folder / Path(name).expanduser(), Path(name)):
        if path.is_file():
            return path
    raise UserError(
        f"{named_in}{name} is neither a file nor a recipe ({', '.join(shipped)})."
        + did_you_mean(name, shipped)
    )


def _read_with_bases(path: Path, notes: list[str], chain: tuple[Path, ...]) -> dict[str, Setting]:
    if len(chain) > limits.MOST_DEPTH:
        raise limits.too_deep(f"{path}: base")
    if path.resolve() in chain:
        raise UserError(f"{path}: its `base` leads back to itself. Name a recipe or another file.")
    values = unique_keys(dotted(read_tree(path)), path)
    settings = {}
    if (base := values.pop("base", None)) is not None:
        base_path = _locate(str(base), path.parent, named_in=f"{path}: base: ")
        settings = _read_with_bases(base_path, notes, (*chain, path.resolve()))
    spelling: dict[str, str] = {}
    if flat.is_flat(values):
        translation = flat.translate(values, str(path))
        values, spelling = translation.settings, translation.spelling
        notes += translation.notes
        settings.setdefault("data.frontend", FLAT_FRONTEND)
    for key, value in values.items():
        place = f"{path} ({spelling[key]})" if key in spelling else str(path)
        settings[key] = Setting(_absolute(key, value, path.parent), place)
    return settings


def _parse_override(override: str) -> tuple[str, Setting]:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"command line: {override} is not KEY=VALUE, as in train.batch_size=16.")
    # A path is taken as typed: YAML would cut it at a `#`.
    several = key in CORPORA and text[:1] + text[-1:] in ("[]", "{}")
    literal = key in PATHS and text not in ("", "null") and not several
    value = text if literal else parse_yaml(text, f"command line: {key}")
    value = [value] if several and isinstance(value, dict) else value
    return key, Setting(_absolute(key, value, Path()), "command line")


def _absolute(key: str, value: Any, config_folder: Path) -> Any:
    """Paths start at the working directory. An input that is not there may be by the config."""
    if key in CORPORA and isinstance(value, list):
        return [_absolute(key, each, config_folder) for each in value]
    if key in CORPORA and isinstance(value, dict) and "path" in value:
        return value | {"path": _absolute(key, value["path"], config_folder)}
    if key == "data.context_model" and isinstance(value, str) and value:  # a name, or a folder
        folder = _absolute("data.train", value, config_folder)
        return folder if Path(folder).is_dir() else value
    if key not in PATHS or not isinstance(value, str) or value in ("", BUILT_IN_CORPUS):
        return value
    if key == "finetune.base" and value.startswith(PIPER_PREFIX):
        source = value.removeprefix(PIPER_PREFIX)
        return _absolute(key, source, config_folder) if source.endswith(".onnx") else value
    path = Path(value).expanduser()
    if key in INPUT_PATHS and not path.exists() and (config_folder / path).exists():
        path = config_folder / path
    return str(path.absolute())


def _known_settings(settings: dict[str, Setting]) -> dict[str, Setting]:
    problems = []
    for key, (value, place) in settings.items():
        if key in SECTIONS:
            # A heading whose lines are all commented out reads as null, and sets nothing.
            if value is not None:
                example = next(known for known in DEFAULTS if known.startswith(f"{key}."))
                problems.append(f"{place}: {key} is a section. Set its keys, such as {example}.")
        elif key not in DEFAULTS:
            problems.append(f"{place}: {key} is not a setting.{_suggestion(key)}")
    if problems:
        raise UserError("\n".join(problems))
    return {key: setting for key, setting in settings.items() if key in DEFAULTS}


def _suggestion(key: str) -> str:
    """Prefer a slip of the finger, then the right name in the wrong section."""
    name = key.rpartition(".")[2]
    close = difflib.get_close_matches(key, [*DEFAULTS, "base"], n=1, cutoff=0.85)
    moved = [known for known in DEFAULTS if known.endswith(f".{name}")]
    for candidates in (close, moved):
        if candidates:
            return f" Did you mean {' or '.join(candidates[:3])}?"
    return did_you_mean(key, [*DEFAULTS, "base"]) or " docs/settings.md lists them all."


def _validate(settings: dict[str, Setting]) -> Config:
    try:
        return Config.model_validate(nested({key: value for key, (value, _) in settings.items()}))
    except ValidationError as error:
        reasons: dict[str, dict[str, None]] = {}
        for detail in error.errors():
            location = ".".join(map(str, detail["loc"])) + "."
            key = next(key for key in settings if location.startswith(f"{key}."))
            reason = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
            reason = reason.replace("a valid tuple", "a list").replace("Tuple ", "")
            reasons.setdefault(key, {})[reason] = None
        for key in reasons.keys() & CORPORA:  # of which pydantic lists every alternative's fault
            reasons[key] = {CORPUS_FORMS: None}
        raise UserError(
            "\n".join(
                f"{settings[key].place}: {key} is {settings[key].value!r:.200}, "
                f"but it {', or '.join(found)}."
                for key, found in reasons.items()
            )
        ) from error
