"""Everything about a voice except its weights. This module does not import torch."""

import functools
import os
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sifivits.checkpoint.provenance import Provenance
from sifivits.config.keys import DEFAULTS, flatten, keys_with, settings_of, unflatten, with_values
from sifivits.config.parsing import read_tree
from sifivits.config.schema import BUILT_IN_CORPUS, Config, Role
from sifivits.text.lexicon import DictionaryEntry
from sifivits.text.questions import MIN_QUESTIONS
from sifivits.text.symbols import SymbolTable
from sifivits.text.tokenizer import Tokenizer
from sifivits.utils.errors import UserError, some_of

SYNTHESIZER_SECTIONS = ("audio.", "model.", "excitation.", "vocoder.")
ONNX_METADATA_KEY, ONNX_METADATA_VERSION = "sifivits", 2


class VoiceMetadata(BaseModel):
    """Checkpoints, weight exports and ONNX exports all store these fields under these names."""

    model_config = ConfigDict(frozen=True)

    config: Config
    symbols: list[str]  # in the order of their ids
    speakers: list[str]  # in the order of their ids
    dictionary: list[DictionaryEntry] = []
    median_f0: dict[str, float] = {}  # in Hz, for each speaker whose median is known
    has_posterior: bool = True  # whether it can encode a recording
    follows_pitch: bool = True  # whether its vocoder follows the F0 that it is given
    imported_from: str | None = None  # the name of another trainer's voice, until it is fine-tuned
    questions: int | None = None  # how many training clips are questions, if that is known
    provenance: Provenance = Provenance()
    ignored_settings: list[str] = Field(default=[], exclude=True)  # unknown, and only for training

    @classmethod
    def from_stored(cls, content: dict[str, Any], place: Path) -> "VoiceMetadata":
        config, ignored = _without_unknown_training_settings(content.get("config", {}))
        try:
            voice = cls.model_validate(content | {"config": config, "ignored_settings": ignored})
        except ValidationError as error:
            keys = some_of(".".join(map(str, detail["loc"])) for detail in error.errors())
            raise UserError(
                f"{place} has values that this release does not know ({keys}). "
                "Upgrade sifivits. If that does not help, the file is damaged."
            ) from error
        return voice.model_copy(update={"config": _with_local_bert(voice.config, place.parent)})

    @functools.cached_property
    def symbol_table(self) -> SymbolTable:
        return SymbolTable(self.symbols)

    @property
    def has_text(self) -> bool:
        """A voice that was trained on audio alone has no text side."""
        return bool(self.symbols)

    @property
    def has_learnt_questions(self) -> bool:
        return "?" in self.symbols if self.questions is None else self.questions >= MIN_QUESTIONS

    def with_provenance(self, **changes: Any) -> "VoiceMetadata":
        return self.model_copy(update={"provenance": self.provenance.model_copy(update=changes)})

    def require_text(self) -> None:
        if not self.has_text:
            raise UserError(
                "This voice was trained on audio without transcripts, so it cannot read a text. "
                "It can resynthesize and convert recordings. To make it speak, train a new run "
                "with transcripts in data.train, and with this voice as finetune.base."
            )

    def require_pitch_control(self) -> None:
        if not self.follows_pitch:
            raise UserError(
                "pitch: an imported voice cannot follow a pitch until it is fine-tuned. Do not "
                "change the pitch or the formants, or train `-c finetune` with this voice as "
                "finetune.base."
            )

    def tokenizer(self, device: str = "cpu", *, skip_unknown: bool = False) -> Tokenizer:
        self.require_text()
        return Tokenizer(
            self.config,
            self.symbol_table,
            self.dictionary,
            device,
            skip_unknown=skip_unknown,
            knows_questions=self.has_learnt_questions,
        )

    def for_checkpoint(self) -> dict[str, Any]:
        """Leave out every local path, because people share these files."""
        unused = set() if self.imported_from else {"imported_from"}
        content = self.model_dump(mode="json", exclude=unused)
        return content | {"config": unflatten(without_paths(self.config))}

    def for_export(self) -> dict[str, Any]:
        """Also leave out the settings that only training needs."""
        settings = without_paths(self.config)
        config = unflatten({key: settings[key] for key in keys_with(Role.VOICE)})
        return self.for_checkpoint() | {"config": config}

    def for_onnx(self) -> dict[str, Any]:
        """Add the summary that `docs/export.md` promises to other programs."""
        audio, model, settings = self.config.audio, self.config.model, without_paths(self.config)
        return self.for_export() | {
            "format_version": ONNX_METADATA_VERSION,
            "sample_rate": audio.sample_rate,
            "hop_length": audio.hop_length,
            "reading": unflatten({key: settings[key] for key in keys_with(Role.FRONTEND)})["data"],
            "tones": bool(model.tones),
            "languages": list(model.languages or ()),
            "context_channels": model.context_channels or 0,
        }


def without_paths(config: Config) -> dict[str, Any]:
    """The settings by dotted key. Of a base and a BERT folder, only the name stays."""
    settings = settings_of(config)
    shareable = settings | {
        key: DEFAULTS[key] for key in keys_with(Role.PATH) if settings[key] != BUILT_IN_CORPUS
    }
    if base := config.finetune.base:
        shareable["finetune.base"] = PureWindowsPath(base).name  # it knows both slashes
    if (bert := config.data.context_model) and Path(bert).is_absolute():
        shareable["data.context_model"] = f"./{Path(bert).name}"
    return shareable


def _without_unknown_training_settings(config: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A fork or a later release may train differently, and still give the same synthesizer."""
    try:
        Config.model_validate(config)
    except ValidationError as error:
        places = (".".join(map(str, detail["loc"])) + "." for detail in error.errors())
        ignored = [place for place in places if not _affects_speech(place)]
    else:
        return config, []
    settings = dict(flatten(config))
    keys = [
        key
        for key in settings
        if any(place.startswith(f"{key}.") or key.startswith(place) for place in ignored)
    ]
    return unflatten({key: settings[key] for key in settings if key not in keys}), keys


def _affects_speech(place: str) -> bool:
    if place.startswith("data."):  # an unknown key there may change how text is read
        key = ".".join(place.split(".")[:2])
        return key not in DEFAULTS or key in keys_with(Role.VOICE)
    return place.startswith(SYNTHESIZER_SECTIONS)


def _with_local_bert(config: Config, folder: Path) -> Config:
    """Look for a local BERT folder in the run's `config.yaml`, and beside the voice."""
    if not (name := config.data.context_model or "").startswith("./"):
        return config
    places = [str((folder / name).absolute())]
    if (run_config := folder / "config.yaml").is_file():
        places.insert(0, str(dict(flatten(read_tree(run_config))).get("data.context_model")))
    return with_values(config, {"data.context_model": next(filter(os.path.isdir, places), name)})
