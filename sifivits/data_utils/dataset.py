"""Prepared clips as tensors. It holds plain data only, so that it pickles for spawned workers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sifivits.config.schema import Config
from sifivits.data_utils.cache import DAMAGE, read_entry, read_states, states_entry
from sifivits.data_utils.corpus import Clip
from sifivits.data_utils.f0 import continuous_f0
from sifivits.data_utils.manifest import Manifest
from sifivits.text.symbols import Piece, SymbolTable
from sifivits.utils.errors import UserError


class Example(NamedTuple):
    piece: Piece
    speaker: int
    audio: Tensor  # [frames * hop]
    hz: Tensor  # [frames], continuous
    voiced: Tensor  # [frames], bool


class ClipDataset:
    def __init__(
        self, clips: Iterable[Clip], symbols: SymbolTable, speakers: Sequence[str], config: Config
    ) -> None:
        self.clips, self.config = Manifest(clips), config
        self.symbols = symbols
        self.speaker_ids = {name: index for index, name in enumerate(speakers)}

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Example:
        clip, data = self.clips[index], self.config.data
        sentence = clip.sentence
        try:
            recording = read_entry(clip.entry)
            states = read_states(states_entry(sentence.text, data)) if data.context_model else None
        except DAMAGE as error:
            raise UserError(
                f"{clip.row}: its cache entry was removed or damaged during the run ({error}). "
                "Run the same command again to rebuild it."
            ) from error
        return Example(
            piece=self.symbols.piece(sentence, self.config.model.languages or (), states),
            speaker=self.speaker_ids[clip.row.speaker],
            audio=torch.from_numpy(recording.wave),
            hz=torch.from_numpy(continuous_f0(recording.f0)),
            voiced=torch.from_numpy(recording.f0 > 0),
        )
