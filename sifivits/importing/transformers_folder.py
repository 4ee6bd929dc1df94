"""Reading a folder of the `VitsModel` of `transformers`, which is the format of MMS."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sifivits.importing.licences import card_provenance
from sifivits.importing.source import (
    TEXT_TABLE,
    Decoder,
    Source,
    UnsupportedVoiceError,
    vits_layout,
    vits_symbols,
)
from sifivits.importing.tensor_files import load_tensor_file, plain_weights, renamed
from sifivits.importing.vits import ENGLISH
from sifivits.text.languages import UNKNOWN_LANGUAGE, base_language
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import read_json
from sifivits.utils.hub import hub_name

ADVICE = "Use the file that came with the model."
_BLOCK = r"^text_encoder\.encoder\.layers\.(\d+)\."
VITS_NAMES = {
    r"^text_encoder\.embed_tokens\.": "enc_p.emb.",
    r"^text_encoder\.project\.": "enc_p.proj.",
    _BLOCK + "attention": r"enc_p.encoder.attn_layers.\1",
    _BLOCK + "feed_forward": r"enc_p.encoder.ffn_layers.\1",
    _BLOCK + "layer_norm": r"enc_p.encoder.norm_layers_1.\1",
    _BLOCK + "final_layer_norm": r"enc_p.encoder.norm_layers_2.\1",
    r"\.([qkvo])(?:ut)?_proj\.": r".conv_\1.",
    r"^embed_speaker\.": "emb_g.",
    r"^posterior_encoder\.": "enc_q.",
    r"^duration_predictor\.": "dp.",
    r"^decoder\.": "dec.",
    r"\.upsampler\.": ".ups.",
    r"(?<!^dec)\.conv_(pre|post|proj)\.": r".\1.",
    r"\.wavenet\.": ".enc.",
    r"\.conv_dds\.": ".convs.",
    r"\.convs_dilated\.": ".convs_sep.",
    r"\.convs_pointwise\.": ".convs_1x1.",
    r"\.translate$": ".m",
    r"\.log_scale$": ".logs",
    # The models that finetune-hf-vits trains from also hold a discriminator.
    r"^discriminator\.": "",
    r"\.final_conv\.": ".conv_post.",
    # VITS counts the flip after each coupling as a layer.
    r"(?<=^flow\.flows\.)\d+": lambda index: str(2 * int(index[0])),
    r"(?<=^dp\.flows\.)[1-9]\d*": lambda index: str(2 * int(index[0]) - 1),
}
# These keys change the computation without changing a weight, and VITS has only one value for each.
FIXED = {
    "model_type": "vits",
    "hidden_act": "relu",
    "layer_norm_eps": 1e-5,
    "leaky_relu_slope": 0.1,
    "wavenet_dilation_rate": 1,
    "duration_predictor_tail_bound": 5.0,
}


class ModelConfig(Decoder):
    sampling_rate: PositiveInt
    speaking_rate: PositiveFloat = 1.0
    noise_scale: NonNegativeFloat = 0.667
    noise_scale_duration: NonNegativeFloat = 0.8
    origin: str = Field("", alias="_name_or_path")


class TokenizerConfig(BaseModel):
    """The defaults are those of `VitsTokenizer`."""

    language: str | None = None
    add_blank: bool = True
    phonemize: bool = True
    is_uroman: bool = False


def read_transformers(path: Path) -> Source:
    description = path.with_name("config.json")
    stated = read_json(description, dict[str, Any], ADVICE)
    for key, value in FIXED.items():
        if stated.get(key, value) != value:
            raise UnsupportedVoiceError(path, f"its {key} is {stated[key]}, not {value}")
    config = read_json(description, ModelConfig, ADVICE)
    files = [path.with_name(name) for name in ("vocab.json", "tokenizer_config.json")]
    if missing := [file.name for file in files if not file.is_file()]:
        raise UserError(
            f"{path.parent} lacks {' and '.join(missing)}, so its symbols are unknown. "
            "Save the model's tokenizer there with save_pretrained."
        )
    vocabulary = read_json(files[0], dict[str, NonNegativeInt], ADVICE)
    tokenizer = read_json(files[1], TokenizerConfig, ADVICE)
    stored = plain_weights(load_tensor_file(path))
    weights = {renamed(name, VITS_NAMES): stored[name] for name in stored}
    symbols, frontend = _text(vits_symbols(vocabulary.items()), tokenizer)
    if beyond := [repr(x) for x in symbols if symbols[x] >= len(weights.get(TEXT_TABLE, ())) > 0]:
        raise UserError(f"{files[0]}: the model has no row for {some_of(beyond)}. {ADVICE}")

    name = hub_name(path) or path.absolute().parent.name
    # Only the tokenizers of MMS name a language and read letters.
    is_mms = "mms-tts" in config.origin or bool(tokenizer.language and not tokenizer.phonemize)
    layout = vits_layout(add_blank=tokenizer.add_blank)
    return Source(
        path=path,
        name=name,
        provenance=card_provenance(name, path, looks_like_mms=is_mms),
        weights=weights,
        decoder=config,
        settings={"audio.sample_rate": config.sampling_rate, **frontend, **layout},
        symbols=symbols,
        noise_scale=config.noise_scale,
        duration_noise_scale=config.noise_scale_duration,
        length_scale=1 / config.speaking_rate,
    )


def _text(
    rows: dict[str, int], tokenizer: TokenizerConfig
) -> tuple[dict[str, int], dict[str, str]]:
    """Return the row of each symbol that a text can give, and the front end's settings."""
    if tokenizer.phonemize:
        return rows, ENGLISH
    style = "romanized" if tokenizer.is_uroman else "lower"
    if style == "lower" and any(symbol.isupper() for symbol in rows):
        # The tokenizer keeps the capitals that it knows.
        capitals = {x.upper(): rows[x] for x in rows if len(x.upper()) == 1}
        style, rows = "cased", rows | {x: capitals[x] for x in capitals if x not in rows}
    if tokenizer.language == "ron" and "ţ" in rows:  # the recordings' texts had the older letter
        rows = rows | {"ț": rows["ţ"]}
    language = base_language(tokenizer.language or UNKNOWN_LANGUAGE)
    return rows, {"data.frontend": "chars", "data.char_style": style, "data.language": language}
