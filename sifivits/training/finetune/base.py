"""Opening the pretrained voice that `finetune.base` names, and checking it against the config."""

import logging
from pathlib import Path
from typing import NamedTuple

from sifivits.checkpoint import builtin
from sifivits.checkpoint.files import (
    FILE_NAME,
    GeneratorCheckpoint,
    checkpoint_path,
    load_generator,
    saved_steps,
)
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.checkpoint.provenance import Terms
from sifivits.config.keys import differences, keys_with, with_values
from sifivits.config.schema import PIPER_PREFIX, Config, FinetuneConfig, Part, Role
from sifivits.data_utils.preprocess.prepare import Inherited
from sifivits.piper.files import find_model
from sifivits.piper.graph import PiperGraph
from sifivits.piper.importer import config_from_graph, import_piper
from sifivits.training.checkpointing import read_history, resumed_inheritance
from sifivits.utils.errors import UserError
from sifivits.utils.files import short_hash

log = logging.getLogger(__name__)

WORK_FOLDER = "base"  # in the run's folder. It holds an imported base and its posterior encoder
# This replaces Piper's decoder, which costs most of a step and cannot follow a pitch.
SMALL_VOCODER = {
    "vocoder.channels": 32,
    "vocoder.filter_kernel_sizes": [5],
    "vocoder.filter_dilations": [[1]],
    "vocoder.filter_second_convs": False,
}
PIPER_TEMPERATURE = 0.4  # after fine-tuning, a Gaussian prior is clearer with less noise


class Base(NamedTuple):
    files: dict[str, Path]  # by network. D and DUR may be missing
    voice: VoiceMetadata
    symbols: list[str]  # the symbols that the new run keeps
    inherited: Inherited
    terms: list[Terms]  # of the base, and then of its own bases
    lacks_posterior: bool  # the run uses a Piper voice's latent, for which there is no encoder


def open_base(config: Config, run_folder: Path) -> Base:
    finetune = config.finetune
    path, voice, _ = checkpoint = _load_base(str(finetune.base), run_folder)
    lacks_posterior = voice.is_imported and (loads(finetune, "flow") or loads(finetune, "vocoder"))
    if lacks_posterior:
        _check_piper_base(voice, config)
    elif finetune.posterior_steps != FinetuneConfig().posterior_steps:
        raise UserError(
            "finetune.posterior_steps does nothing unless the flow or the vocoder comes from "
            "a Piper voice. Remove it."
        )
    return Base(
        files=_find_files(path, finetune),
        voice=voice,
        symbols=voice.symbols if loads(finetune, "text_encoder") else [],
        inherited=_inherited_from_base(checkpoint, config),
        terms=[checkpoint.terms, *voice.provenance.bases],
        lacks_posterior=lacks_posterior,
    )


def loads(config: FinetuneConfig, part: Part) -> bool:
    return config.parts is None or part in config.parts


def config_to_inherit(finetune: FinetuneConfig) -> tuple[Config, bool]:
    """The base's config, and whether it has a waveform discriminator.

    A Piper voice's decoder is left out unless `finetune.parts` names it.
    """
    if source := _piper_source(str(finetune.base)):
        config, has_discriminator = config_from_graph(PiperGraph(find_model(source))), False
    else:
        path, voice, _ = load_generator(builtin.voice_path(str(finetune.base)))
        config, has_discriminator = voice.config, "D" in _find_files(path, finetune)
        if not voice.is_imported:
            return config, has_discriminator
    vocoder = {} if "vocoder" in (finetune.parts or ()) else SMALL_VOCODER
    return with_values(
        config, vocoder | {"model.temperature": PIPER_TEMPERATURE}
    ), has_discriminator


def inherited_state(config: Config, folder: Path) -> Inherited:
    """What a launch in this folder would take from its run or from its base."""
    if steps := saved_steps(folder, ("G",)):
        return resumed_inheritance(load_generator(checkpoint_path(folder, "G", steps[0])), config)
    if (base := config.finetune.base) and not _piper_source(base):
        return _inherited_from_base(load_generator(builtin.voice_path(base)), config)
    return Inherited()


def _inherited_from_base(base: GeneratorCheckpoint, config: Config) -> Inherited:
    """A dictionary's phonemes fit only the front end that they were written for."""
    fits = config.data.frontend in ("auto", base.voice.config.data.frontend)
    dictionary = base.voice.dictionary if fits else ()
    return Inherited(dictionary, read_history(base), base.voice.config.data.language)


def _load_base(base: str, run_folder: Path) -> GeneratorCheckpoint:
    """A Piper voice is first imported into the run's folder. That happens only once."""
    if not (source := _piper_source(base)):
        return load_generator(builtin.voice_path(base))
    model = find_model(source)
    folder = run_folder / WORK_FOLDER / f"{model.stem}-{short_hash(model)}"
    if not saved_steps(folder):
        log.info("Importing %s, which takes a minute or two.", source)
        import_piper(source, folder)
    return load_generator(folder)


def _check_piper_base(base: VoiceMetadata, config: Config) -> None:
    needs = {"vocoder": "learn to follow pitch", "posterior_encoder": "be learnt"}
    for part, need in needs.items():
        if part in config.finetune.freeze:
            raise UserError(
                f"finetune.freeze has {part}, but for a Piper voice that part must first {need}. "
                "Remove it from the list, or use a base that is already fine-tuned."
            )
    if config.model.posterior.input == "envelope":
        raise UserError(
            "model.posterior.input is envelope, which hides the pitch that Piper's latent holds. "
            "Set it to mel."
        )
    changes = differences(old=base.config, new=config)
    if unfit := [change for key, change in changes.items() if key in keys_with(Role.LATENT)]:
        raise UserError(
            f"The base's latent does not fit this config ({'; '.join(unfit)}). Remove those keys "
            "and set finetune.inherit, as the finetune recipe does. The recordings are resampled."
        )


def _find_files(generator: Path, config: FinetuneConfig) -> dict[str, Path]:
    files = dict(builtin.FILES) if builtin.is_built_in(generator) else {"G": generator}
    name = FILE_NAME.fullmatch(generator.name)
    for network, key in {"D": "discriminator", "DUR": "duration_discriminator"}.items():
        if (given := getattr(config, key)) is not None:
            if not Path(given).is_file():
                raise UserError(f"finetune.{key}: {given} is not a file. Fix it or leave it out.")
            files[network] = Path(given)
        elif name:
            beside = checkpoint_path(generator.parent, network, int(name["step"]))
            if beside.exists():
                files[network] = beside
    return files


def _piper_source(base: str) -> str | None:
    if base.startswith(PIPER_PREFIX) or base.endswith(".onnx"):
        return base.removeprefix(PIPER_PREFIX)
    return None
