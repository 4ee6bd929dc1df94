"""BERT features: a language model's hidden states, expanded from tokens to phonemes (word2ph)."""

import functools
import hashlib
import unicodedata
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.config.schema import DataConfig
from sifivits.text.frontends.base import Span, align_to_text
from sifivits.utils.errors import UserError
from sifivits.utils.files import short_hash
from sifivits.utils.hub import import_transformers, wrap_model_errors

MAX_TOKENS = 512  # in one pass; a longer text is read in windows
COMMIT_LENGTH = 40
WEIGHTS = ("*.safetensors", "*.bin")


class BertFeatures(NamedTuple):
    """The features of one text. The first and last tokens are special, if the model has any."""

    vectors: NDArray[np.float16]  # [tokens, channels]
    spans: NDArray[np.int32]  # [tokens, 2], positions in the text; empty for special tokens


def expand_to_phonemes(features: BertFeatures, spans: Sequence[Span]) -> NDArray[np.float16]:
    """Features [2 + phonemes, channels] for the start, each phoneme and the end (word2ph).

    A phoneme gets the mean of its word's tokens. A space gets the features of the word before it.
    """
    vectors, (starts, ends) = features.vectors.astype(np.float32), features.spans.T
    words = np.array(spans, np.int32).reshape(-1, 2)
    overlaps = (starts < words[:, 1:]) & (ends > words[:, :1]) & (ends > starts)
    means = overlaps @ vectors / overlaps.sum(1, keepdims=True).clip(min=1)
    rows = np.concatenate([vectors[:1], means, vectors[-1:]])
    known = np.concatenate([[True], overlaps.any(1), [True]])
    latest_known = np.maximum.accumulate(np.arange(len(rows)) * known)
    return rows[latest_known].astype(np.float16)


class BertEncoder:
    """Loads the weights only when a text is encoded, so a complete cache needs no weights."""

    def __init__(self, data: DataConfig, device: str = "cpu") -> None:
        self.name, self.layer, self.device = str(data.context_model), data.context_layer, device
        self._transformers = import_transformers("bert")
        with self._wrap_load_errors():
            self.revision = self._revision(data.context_revision)
            self._source = {} if Path(self.name).is_dir() else {"revision": self.revision}
            self._config = self._load("AutoConfig")
        network = self._transformers.MODEL_MAPPING.get(type(self._config), None)
        reads_text = getattr(network, "main_input_name", None) == "input_ids"
        layers = getattr(self._config, "num_hidden_layers", 0)
        if not (reads_text and layers) or self._config.is_encoder_decoder:
            raise UserError(
                f"data.context_model: {self.name} is not a text encoder. Use a model such as BERT."
            )
        self.channels: int = self._config.hidden_size
        if not -layers - 1 <= self.layer <= layers:
            raise UserError(
                f"data.context_layer is {self.layer}, but {self.name} has {layers} layers. "
                f"Give a number from {-layers - 1} to {layers}."
            )

    def encode(self, texts: Sequence[str]) -> list[BertFeatures]:
        """Encode the texts as one batch. The features are rounded to float16, as in the cache."""
        import torch  # imported late, because an ONNX voice without BERT features needs no torch

        tokenizer, model = self._parts
        probe = tokenizer("a", return_special_tokens_mask=True)
        is_special = probe["special_tokens_mask"]
        opening = probe["input_ids"][: is_special.index(0)]
        closing = probe["input_ids"][len(is_special) - is_special[::-1].index(0) :]
        capacity = min(tokenizer.model_max_length, MAX_TOKENS) - len(opening) - len(closing)

        windows, spans = list[list[int]](), list[list[Span]]()
        for ids, token_spans in map(self._tokens, texts):
            spans.append([])
            for start in range(0, max(len(ids), 1), capacity):
                windows.append(opening + ids[start : start + capacity] + closing)
                spans[-1] += [(0, 0)] * len(opening) + token_spans[start : start + capacity]
                spans[-1] += [(0, 0)] * len(closing)
        lengths = torch.tensor([len(window) for window in windows])
        mask = (torch.arange(int(lengths.max())) < lengths[:, None]).to(self.device)
        batch = torch.full(mask.shape, tokenizer.pad_token_id or 0, device=self.device)
        batch[mask] = batch.new_tensor([token for window in windows for token in window])
        with torch.no_grad():
            output = model(input_ids=batch, attention_mask=mask.long(), output_hidden_states=True)
        # Normalise, because the scale differs by model and layer and may overflow float16.
        vectors = torch.layer_norm(output.hidden_states[self.layer][mask], [self.channels])
        text_vectors = vectors.half().cpu().split([len(token_spans) for token_spans in spans])
        return [
            BertFeatures(features.numpy(), np.array(token_spans, np.int32))
            for features, token_spans in zip(text_vectors, spans, strict=True)
        ]

    def _tokens(self, text: str) -> tuple[list[int], list[Span]]:
        tokenizer, _ = self._parts
        if tokenizer.is_fast:
            encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
            return encoded["input_ids"], encoded["offset_mapping"]
        # Most Japanese tokenizers give no offsets, so their tokens are matched with the text.
        tokens = tokenizer.tokenize(text)
        letters = ["?" if t == tokenizer.unk_token else t.lstrip("#▁") or t for t in tokens]
        characters = (
            ((index, index + 1), unicodedata.normalize("NFKC", character).strip())
            for index, character in enumerate(text)
        )
        character_spans = iter(align_to_text("".join(letters), characters))
        token_spans = [[next(character_spans) for _ in token] for token in letters]
        return tokenizer.convert_tokens_to_ids(tokens), [(p[0][0], p[-1][1]) for p in token_spans]

    @functools.cached_property
    def _parts(self) -> tuple[Any, Any]:
        with self._wrap_load_errors():
            model = self._load("AutoModel", dtype="float32")
            return self._load("AutoTokenizer"), model.to(self.device).eval()

    def _load(self, kind: str, **options: str) -> Any:
        loader = getattr(self._transformers, kind)
        return loader.from_pretrained(self.name, trust_remote_code=False, **self._source, **options)

    def _revision(self, wanted: str | None) -> str:
        """Return the Hugging Face commit, or a hash of the weights in a local folder."""
        if not Path(self.name).is_dir():
            if Path(self.name).is_absolute() or self.name.startswith("."):
                raise UserError(
                    f"data.context_model: {self.name} is not a folder. "
                    "Restore the folder, or restart with --context-model and its new path."
                )
            path = self._transformers.utils.cached_file(self.name, "config.json", revision=wanted)
            if path is None:
                raise ValueError("it has no config.json")
            return Path(path).parent.name
        if wanted and len(wanted) == COMMIT_LENGTH:
            return wanted  # a local copy of a Hugging Face model does not record its commit
        files = sorted(path for pattern in WEIGHTS for path in Path(self.name).glob(pattern))
        weights_hash = hashlib.sha256("".join(map(short_hash, files)).encode()).hexdigest()[:16]
        if wanted not in (None, weights_hash):
            raise UserError(
                f"data.context_model: {self.name} has other weights than the voice was trained "
                "with. Restore those weights, or train a new run without data.context_revision."
            )
        return weights_hash

    def _wrap_load_errors(self) -> AbstractContextManager[None]:
        model = f"data.context_model: {self.name}"
        return wrap_model_errors(model, "Check the name and the network.")
