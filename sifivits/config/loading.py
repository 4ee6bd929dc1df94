"""Resolving the layers of settings into one validated `Config`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from sifivits.config.checks import OPTIMIZERS, SCHEDULES, conflicts, ineffective_settings
from sifivits.config.keys import DEFAULTS, keys_with, settings_of, unflatten
from sifivits.config.layers import (
    CORPORA,
    ConfigLayers,
    Setting,
    Settings,
    known_settings,
    read_layers,
)
from sifivits.config.length import REFERENCE_STEPS, fitted_values
from sifivits.config.schema import BUILT_IN_CORPUS, Config, FittedKey, Role
from sifivits.config.sifi_vits2 import PUBLISHED_ARCHITECTURE
from sifivits.utils.errors import UserError

MAIN_RATE = "optimizer.learning_rate"
OTHER_RATES = [key for key in DEFAULTS if key.endswith("learning_rate") and key != MAIN_RATE]
LIMITS = {"train.max_steps", "train.max_epochs", "train.budget_minutes"}
LENGTH_KEYS = {*LIMITS, "schedule.steps"}
GAUSSIAN_KL = 0.5  # a Gaussian prior cannot draw as detailed a latent as flow matching can
CORPUS_FORMS = (
    "should be a path, or several in [ ], each of which may be "
    "{path: ..., format: ..., speaker: ..., language: ..., style: ...} "
    "with a format that data.format takes"
)


def load_config(source: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Load a file or a recipe on its own, without a stored run or a base voice."""
    layers = read_layers(source, overrides)
    return resolve(layers.recipe, layers.user, str(source))


def resolve(
    start: Settings,
    changes: Settings,
    source: str,
    *,
    base: Config | None = None,
    pinned: set[str] | None = None,
) -> Config:
    """Apply the user's `changes` to a recipe or a stored run, with the values that they imply.

    Args:
        source: The name of the config in messages.
        base: The config of the voice that `finetune.inherit` inherits from.
        pinned: Only for a stored run: the keys that the user set on earlier launches. No other
            key implies a new value for these.
    """
    settings = known_settings(start | changes)
    user_keys = {key for key, setting in settings.items() if setting.from_user}
    if base is not None:
        # The base's weights decide the sizes. A recipe's sizes would not fit them.
        inherited, fixed = _inherited(validate(settings), base), keys_with(Role.FIXED)
        settings = (
            inherited
            | settings
            | {k: inherited[k] for k in inherited if k in fixed and k not in user_keys}
        )
    settings = _with_implied(settings, validate(start), source, pinned)
    for key in ineffective_settings(validate(settings)).keys() - user_keys:
        del settings[key]  # a recipe's leftover value is not the user's mistake
    config = validate(settings)
    if problems := [f"{source}: {problem}" for problem in conflicts(config)]:
        raise UserError("\n".join(problems))
    return config


def is_unset(key: str, setting: Setting) -> bool:
    """Whether the setting says "choose for me", which only some keys allow."""
    return key in keys_with(Role.AUTO) and setting.value in (None, "auto")


def value_if_unset(key: str, layers: ConfigLayers) -> Any:
    """The value that a new run of these layers would have for a key that they leave out."""
    settings = _with_implied(layers.recipe | layers.user, validate(layers.recipe), "", None)
    return settings_of(validate(settings)).get(key)


def validate(settings: Settings) -> Config:
    values = {key: item.value for key, item in settings.items() if not is_unset(key, item)}
    try:
        return Config.model_validate(unflatten(values))
    except ValidationError as error:
        raise UserError(_explain(error, settings)) from error


def _with_implied(
    settings: Settings, start: Config, source: str, pinned: set[str] | None
) -> Settings:
    def as_settings(values: dict[str, Any]) -> Settings:
        return {key: Setting(value, source, from_user=False) for key, value in values.items()}

    user_keys = {key for key, setting in settings.items() if setting.from_user}
    own, resuming = user_keys | (pinned or set()), pinned is not None
    implied = _implied(validate(settings), start, user_keys, resuming=resuming)
    settings = settings | as_settings({key: implied[key] for key in implied.keys() - own})
    following = [key for key in validate(settings).schedule.fitted if key not in own]
    settings |= as_settings({"schedule.fitted": following})
    if resuming:  # the checkpoint's step decides what can still change
        return settings
    config = validate(settings)
    steps = config.train.max_steps or start.train.max_steps or REFERENCE_STEPS
    return settings | as_settings(fitted_values(config, steps))  # until the corpus is known


def _implied(
    config: Config, start: Config, user_keys: set[str], *, resuming: bool
) -> dict[str, Any]:
    """The values that follow from the keys that the user has set."""
    implied: dict[str, Any] = {}
    if (factor := config.optimizer.learning_rate / start.optimizer.learning_rate) != 1:
        values = settings_of(config)
        implied |= {key: float(f"{factor * values[key]:.6g}") for key in OTHER_RATES if values[key]}
    if not resuming:
        if "model.architecture" in user_keys and config.model.architecture == "sifi_vits2":
            implied |= PUBLISHED_ARCHITECTURE
        elif config.model.prior == "gaussian":
            implied["loss.kl"] = GAUSSIAN_KL
        gentle = config.optimizer.gentle_parts
        if config.model.prior == "gaussian" and gentle == ("text_encoder",):
            implied["optimizer.gentle_parts"] = [*gentle, "flow"]  # the two form that prior
        if config.shifted_targets.share and "shifted_targets.share" in user_keys:
            implied["model.flow.follows_shift"] = False  # its latent belongs to the unshifted clip
        if config.data.train == BUILT_IN_CORPUS and config.data.frontend == "auto":
            implied["data.frontend"] = "chars"
        if user_keys & {"audio.f0_min", "audio.f0_max"}:
            implied["data.f0_limits"] = "fixed"
        if user_keys & LENGTH_KEYS:
            implied |= {"finetune.scale_steps": False, "train.default_epochs": None}
    if config.train.budget_minutes and not start.train.budget_minutes:
        implied |= {"train.max_steps": None, "train.default_epochs": None}
        if not config.schedule.fitted:  # no recipe, or a run whose schedule was fixed
            implied["schedule.fitted"] = [x for x in get_args(FittedKey) if "guide" not in x]
        if not resuming and config.schedule.epoch_decay == start.schedule.epoch_decay:
            implied["schedule.name"] = "cosine"
    no_muon = not (resuming or config.optimizer.muon_learning_rate)  # then no network uses Muon
    for network, section in OPTIMIZERS.items():
        if config.optimizer.of(network).name != "adamw" or no_muon:
            implied[f"{section}.muon_learning_rate"] = None
    # A cosine that ended with the run is stretched. Otherwise the added steps would learn nothing.
    last, old_last = config.train.max_steps, start.train.max_steps
    if resuming and "train.max_steps" in user_keys and last is not None and old_last is not None:
        for network, section in SCHEDULES.items():
            schedule = config.schedule if network == "G" else getattr(config.schedule, network)
            if schedule.steps is not None and old_last <= schedule.steps < last:
                implied[f"{section}.steps"] = last
    return implied


def _inherited(requested: Config, base: Config) -> Settings:
    """The base's settings, except those of a BERT model or a front end that the user replaces."""
    keys, values = set(keys_with(Role.INHERITED)), settings_of(base)
    if requested.data.context_model not in (None, base.data.context_model):
        keys -= {"data.context_layer", "data.context_revision"}
    if base.data.frontend == "espeak":  # it has many languages, so the transcripts decide
        keys -= {"data.frontend", "data.language"}
    elif requested.data.frontend in {"japanese", "mandarin"} - {base.data.frontend}:
        keys.remove("data.language")
    return {key: Setting(values[key], "finetune.base", from_user=False) for key in keys}


def _explain(error: ValidationError, settings: Settings) -> str:
    reasons: dict[str, dict[str, None]] = {}
    for detail in error.errors():
        location = ".".join(map(str, detail["loc"])) + "."
        key = next(key for key in settings if location.startswith(f"{key}."))
        reason = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        reason = reason.replace("a valid tuple", "a list").replace("Tuple ", "")
        reasons.setdefault(key, {})[reason] = None
    for key in reasons.keys() & CORPORA:  # pydantic lists an error for every allowed form
        reasons[key] = {CORPUS_FORMS: None}
    return "\n".join(
        f"{settings[key].place}: {key} is {settings[key].value!r:.200}, "
        f"but it {', or '.join(texts)}."
        for key, texts in reasons.items()
    )
