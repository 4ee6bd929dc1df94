"""Opening the pretrained voice that `finetune.base` names, and checking it against the config."""

from pathlib import Path
from typing import NamedTuple

from sifivits.checkpoint import builtin
from sifivits.checkpoint.files import (
    FILE_NAME,
    GeneratorCheckpoint,
    checkpoint_path,
    load_generator,
)
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.config.keys import differences, keys_with, with_values
from sifivits.config.schema import Config, FinetuneConfig, Part, Role
from sifivits.importing.architecture import config_of
from sifivits.importing.importer import import_once, read_source
from sifivits.importing.locations import is_foreign, locate
from sifivits.utils.errors import UserError

WORK_FOLDER = "base"  # in the run's folder. It holds an imported base and its posterior encoder
# This replaces an imported decoder, which costs most of a step and cannot follow a pitch.
SMALL_VOCODER = {
    "vocoder.channels": 32,
    "vocoder.filter_kernel_sizes": [5],
    "vocoder.filter_dilations": [[1]],
    "vocoder.filter_second_convs": False,
}
IMPORTED_TEMPERATURE = 0.4  # after fine-tuning, a Gaussian prior is clearer with less noise


class Base(NamedTuple):
    checkpoint: GeneratorCheckpoint
    discriminators: dict[str, Path]  # by network. D and DUR may be missing
    symbols: list[str]  # the symbols that the new run keeps
    lacks_posterior: bool  # the run uses an imported voice's latent, but has no encoder for it


def needs_import(finetune: FinetuneConfig) -> bool:
    return finetune.base is not None and is_foreign(locate(finetune.base))


def open_base(config: Config, run_folder: Path, loaded: GeneratorCheckpoint | None) -> Base:
    """Check the base against the config. It is `loaded` if the config has inherited from it."""
    finetune = config.finetune
    if (checkpoint := loaded) is None:
        path = locate(str(finetune.base))
        checkpoint = load_generator(
            import_once(path, run_folder / WORK_FOLDER) if is_foreign(path) else path
        )
    voice = checkpoint.voice
    uses_latent = not voice.follows_pitch and (
        loads(finetune, "flow") or loads(finetune, "vocoder")
    )
    has_posterior = voice.has_posterior and loads(finetune, "posterior_encoder")
    lacks_posterior = uses_latent and not has_posterior
    if uses_latent:
        _check_imported_base(voice, config, lacks_posterior=lacks_posterior)
    if not lacks_posterior and finetune.posterior_steps != FinetuneConfig().posterior_steps:
        raise UserError(
            "finetune.posterior_steps does nothing unless the flow or the vocoder comes from "
            "an imported voice, and the posterior encoder does not. Remove it."
        )
    symbols = voice.symbols if loads(finetune, "text_encoder") else []
    return Base(checkpoint, _discriminators(checkpoint.path, finetune), symbols, lacks_posterior)


def loads(config: FinetuneConfig, part: Part) -> bool:
    return config.parts is None or part in config.parts


def config_to_inherit(finetune: FinetuneConfig) -> tuple[Config, bool, GeneratorCheckpoint | None]:
    """The base's config, whether it has a waveform discriminator, and its checkpoint.

    Another trainer's voice has no checkpoint yet, because only a launch that trains imports it.
    The decoder of an imported voice is left out unless `finetune.parts` names it.
    """
    if is_foreign(path := locate(str(finetune.base))):
        source, stored = read_source(path), None
        config, has_discriminator = config_of(source), source.has_discriminator
    else:
        stored = load_generator(path)
        config = stored.voice.config
        has_discriminator = "D" in _discriminators(stored.path, finetune)
    if stored is None or not stored.voice.follows_pitch:
        changes = {} if "vocoder" in (finetune.parts or ()) else SMALL_VOCODER
        config = with_values(config, changes | {"model.temperature": IMPORTED_TEMPERATURE})
    return config, has_discriminator, stored


def _check_imported_base(base: VoiceMetadata, config: Config, *, lacks_posterior: bool) -> None:
    if lacks_posterior and not config.data.train:
        raise UserError(
            "The imported base gives no posterior encoder, and sifivits needs transcripts to make "
            "one. Set data.train, or use another finetune.base."
        )
    needs = {"vocoder": "learn to follow pitch"}
    needs |= {"posterior_encoder": "be learnt"} if lacks_posterior else {}
    for part, need in needs.items():
        if part in config.finetune.freeze:
            raise UserError(
                f"finetune.freeze has {part}, but for an imported base that part must first "
                f"{need}. Remove it from the list, or use a base that is already fine-tuned."
            )
    if config.model.posterior.input == "envelope":
        raise UserError(
            "model.posterior.input is envelope, which hides the pitch that an imported base's "
            f"latent holds. Set it to {base.config.model.posterior.input}."
        )
    changes = differences(old=base.config, new=config)
    if unfit := [change for key, change in changes.items() if key in keys_with(Role.LATENT)]:
        raise UserError(
            f"The base's latent does not fit this config ({'; '.join(unfit)}). Remove those keys "
            "and set finetune.inherit, as the finetune recipe does. The recordings are resampled."
        )


def _discriminators(generator: Path, config: FinetuneConfig) -> dict[str, Path]:
    files = {}
    name = FILE_NAME.fullmatch(generator.name)
    for network, key in {"D": "discriminator", "DUR": "duration_discriminator"}.items():
        if (given := getattr(config, key)) is not None:
            if not Path(given).is_file():
                raise UserError(f"finetune.{key}: {given} is not a file. Fix it or leave it out.")
            files[network] = Path(given)
        elif builtin.is_built_in(generator):
            files[network] = builtin.FILES[network]
        elif name:
            beside = checkpoint_path(generator.parent, network, int(name["step"]))
            if beside.exists():
                files[network] = beside
    return files
