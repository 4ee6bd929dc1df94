"""The files of a Piper voice: `NAME.onnx`, its JSON and its model card. Torch is not needed."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, PositiveInt

from sifivits.checkpoint.provenance import Provenance, Terms
from sifivits.importing.licences import card_header, stated_licence
from sifivits.text.symbols import BLANK, END, START
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_text
from sifivits.utils.hub import HUB_PREFIX, download, download_if_present, hub_name

CARD_FILE = "MODEL_CARD"
REPOSITORY = "rhasspy/piper-voices"
# As in "Finetuned from U.S. English lessac voice (medium quality)."
BASE_VOICE = re.compile(
    r"(?im)\bfine[- ]?tuned (?:.{0,60}? )??from "
    r"(.{1,200}?)(?:(?<!\b\w)\.\s|\.?$)"
)
VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<name>\w+)-(?P<quality>\w+)")
MARKS = {"_": BLANK, "^": START, "$": END}

Scale = Annotated[float, Field(ge=0, le=5)]


class Audio(BaseModel):
    sample_rate: Annotated[int, Field(ge=4000, le=192_000)]


class Espeak(BaseModel):
    voice: str


class Inference(BaseModel):
    noise_scale: Scale = 0.667
    length_scale: Scale = 1.0
    noise_w: Scale = 0.8


class PiperConfig(BaseModel):
    """The JSON file, with the defaults of Piper's runtime."""

    num_symbols: PositiveInt
    num_speakers: PositiveInt
    audio: Audio
    espeak: Espeak
    phoneme_id_map: dict[str, list[NonNegativeInt]]
    # Some published voices have "PhonemeType.ESPEAK".
    phoneme_type: Annotated[str, AfterValidator(lambda x: x.split(".")[-1].lower())] = "espeak"
    inference: Inference = Inference()
    speaker_id_map: dict[str, NonNegativeInt] = {}
    hop_length: PositiveInt = 256
    vowel_clusters: Any = None


def config_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def find_model(source: str) -> Path:
    """Return the path of a local `.onnx` file, or of a published voice that is downloaded once."""
    if source.lower().endswith(".onnx"):
        if not (path := Path(os.path.expanduser(source))).is_file():  # noqa: PTH111
            raise UserError(f"{source} does not exist. Check the path.")
        return path
    return download(REPOSITORY, f"{_remote_folder(source)}/{download_description(source).stem}")


def download_description(name: str) -> Path:
    """Download the JSON file of a published voice, with the model card beside it."""
    path = download(REPOSITORY, f"{_remote_folder(name)}/{name}.onnx.json")
    download_if_present(REPOSITORY, f"{_remote_folder(name)}/{CARD_FILE}")
    return path


def provenance_of(name: str, model: Path) -> Provenance:
    """The terms of the voice's data and of its base, as the model card beside it states them."""
    card = read_text(path) if (path := model.with_name(CARD_FILE)).is_file() else ""
    stated = dict(re.findall(r"(?m)^\* (\w+): *(.+)$", card))
    credit = f"The Piper voice {name}" + (f", from {stated['URL']}" if "URL" in stated else "")
    data_licence = f"The data: {stated['License']}. " if "License" in stated else ""
    names = dict.fromkeys(BASE_VOICE.findall(card))
    if _limits_of(card) and not _limits_of(" ".join([name, *names])):
        names["lessac"] = None  # the card names it in other words
    bases = [
        Terms(name=base, licence=_limits_of(base) + "See the MODEL_CARD of that voice")
        for base in names
    ]
    if hub_name(model) == HUB_PREFIX + REPOSITORY:
        own = (
            f"See https://huggingface.co/{REPOSITORY}/blob/main/{_remote_folder(name)}/{CARD_FILE}"
        )
    else:
        own = stated_licence(card_header(model)) or f"See the {CARD_FILE} that came with it"
    return Provenance(licence=_limits_of(name) + data_licence + own, credit=credit, bases=bases)


def _limits_of(voice: str) -> str:
    """The card of `lessac`, the base of many voices, only links to its licence."""
    is_lessac = "lessac" in voice.lower()
    return "Its recordings (Blizzard 2013) are for research only. " if is_lessac else ""


def _remote_folder(name: str) -> str:
    if not (match := VOICE_NAME.fullmatch(name)):
        raise UserError(
            f"{name!r} is neither an .onnx file nor a Piper voice's name, such as "
            f"en_US-ljspeech-medium. https://huggingface.co/{REPOSITORY} lists the voices."
        )
    return "/".join(match.group("language", "locale", "name", "quality"))
