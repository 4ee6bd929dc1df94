"""Reading a `G_*.pth` of the original VITS, with its `config.json` and its `D_*.pth`."""

import logging
import re
import string
import unicodedata
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from sifivits.importing.licences import card_provenance
from sifivits.importing.source import TEXT_TABLE, Decoder, Source, vits_layout, vits_symbols
from sifivits.importing.tensor_files import load_tensor_file, plain_weights
from sifivits.text.languages import UNKNOWN_LANGUAGE, base_language
from sifivits.utils.errors import UserError
from sifivits.utils.files import read_json, read_text
from sifivits.utils.hub import hub_name

log = logging.getLogger(__name__)

# The rows of the text table. VITS has them in its code, and not in its config.
ORIGINAL_SYMBOLS = (
    f'_;:,.!?¡¿—…"«»“” {string.ascii_uppercase}{string.ascii_lowercase}'
    "ɑɐɒæɓʙβɔɕçɗɖðʤəɘɚɛɜɝɞɟʄɡɠɢʛɦɧħɥʜɨɪʝɭɬɫɮʟɱɯɰŋɳɲɴøɵɸθœɶʘɹɺɾɻʀʁɽʂʃʈʧʉʊʋⱱʌɣɤʍχʎʏʑʐʒʔʡʕʢǀǁǂǃ"
    "ˈˌːˑʼʴʰʱʲʷˠˤ˞↓↑→↗↘'\u0329'ᵻ"
)
ENGLISH = {"data.frontend": "espeak", "data.language": "en-us"}
FRONTEND_OF_CLEANER = {
    "english_cleaners2": ENGLISH,
    "english_cleaners": ENGLISH,
    "basic_cleaners": {"data.frontend": "chars", "data.char_style": "lower"},
    "transliteration_cleaners": {"data.frontend": "chars", "data.char_style": "romanized"},
}
UNTRAINED_BY_CLEANER = {"english_cleaners": ';:,.!?¡¿—…"«»“”ˈˌ'}  # it drops punctuation and stress


class Data(BaseModel):
    sampling_rate: PositiveInt
    win_length: PositiveInt | None = None
    text_cleaners: list[str]
    add_blank: bool
    training_files: str = ""


class VitsConfig(BaseModel):
    data: Data
    model: Decoder
    # Many forks add these two keys.
    symbols: list[str] | None = None
    speakers: list[str] | dict[str, NonNegativeInt] = []


def read_vits(path: Path) -> Source:
    if not (description := path.with_name("config.json")).is_file():
        raise UserError(f"{description} is missing. Copy the config that trained {path} there.")
    config = read_json(description, VitsConfig, "Use the config that trained the model.")
    content, data, speakers = load_tensor_file(path), config.data, config.speakers
    weights = plain_weights(content.get("model", content))
    is_mms = (vocabulary := path.with_name("vocab.txt")).is_file()
    symbols, frontend = _mms_text(vocabulary, data) if is_mms else _text(path, config)
    if (count := len(weights.get(TEXT_TABLE, symbols))) != len(symbols):
        raise UserError(
            f"{path} has {count} symbols, but {len(symbols)} are known. List the symbols of its "
            f'text/symbols.py in {description}, as "symbols": ["_", ",", ...].'
        )
    if (beside := path.with_name(f"D_{path.name.removeprefix('G_')}")).is_file():
        weights |= plain_weights(load_tensor_file(beside).get("model"))
    name = hub_name(path) or f"{path.absolute().parent.name}/{path.name}"
    settings = {"audio.sample_rate": data.sampling_rate, "audio.win_length": data.win_length}
    settings |= vits_layout(add_blank=data.add_blank)
    return Source(
        path=path,
        name=name,
        provenance=card_provenance(name, path, looks_like_mms=is_mms),
        weights=weights,
        decoder=config.model,
        settings={"data.language": UNKNOWN_LANGUAGE, **frontend, **settings},
        symbols=vits_symbols((symbol, row) for row, symbol in enumerate(symbols)),
        speakers=speakers if isinstance(speakers, dict) else {x: i for i, x in enumerate(speakers)},
    )


def _text(path: Path, config: VitsConfig) -> tuple[list[str], dict[str, str]]:
    """Return the symbol of each row, or "" if no text gives it, and the front end's settings."""
    cleaner = ", ".join(config.data.text_cleaners)
    symbols = (config.symbols or ORIGINAL_SYMBOLS)[1:]  # the first is only the blank
    untrained = UNTRAINED_BY_CLEANER.get(cleaner, "")
    rows = ["", *("" if symbol in untrained else symbol for symbol in symbols)]
    if cleaner in FRONTEND_OF_CLEANER:
        return rows, FRONTEND_OF_CLEANER[cleaner]
    log.warning(
        "%s: sifivits does not have the text cleaner %r. Write texts and transcripts in the "
        "symbols that the cleaner gives.",
        *(path, cleaner),
    )
    if all(unicodedata.is_normalized("NFD", symbol) for symbol in rows):
        return rows, {"data.frontend": "phonemes", "data.phoneme_style": "ipa"}
    # The IPA style would split a symbol such as й or ç into two that the voice does not have.
    return rows, {"data.frontend": "chars", "data.char_style": "cased"}


def _mms_text(vocabulary: Path, data: Data) -> tuple[list[str], dict[str, str]]:
    """A download from the MMS project is named after its language, and uses no cleaner."""
    folder = vocabulary.absolute().parent.name
    is_code = re.fullmatch("[a-z]{3}(-.+_.+)?", folder)  # such as azj-script_latin
    return read_text(vocabulary, "utf-8").removesuffix("\n").split("\n"), {
        "data.frontend": "chars",
        "data.char_style": "romanized" if data.training_files.endswith(".uroman") else "lower",
        "data.language": base_language(folder) if is_code else UNKNOWN_LANGUAGE,
    }
