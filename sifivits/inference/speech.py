"""What a voice gives back: audio, with its pitch and the times of its words."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sifivits.audio_files import write_audio
from sifivits.inference.prosody import Prosody
from sifivits.inference.timestamps import Timed, write_timestamps

Location = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Speech:
    audio: NDArray[np.float32]  # [samples], between -1 and 1
    sample_rate: int
    f0: NDArray[np.float32]  # [frames], the pitch that the vocoder was given; 0 where unvoiced
    start: float = 0.0  # of a chunk. Like the times of its words, it counts from the first chunk
    words: tuple[Timed, ...] = ()
    phonemes: tuple[Timed, ...] = ()
    prosody: Prosody | None = None  # from `Voice.say` alone

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.sample_rate

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.audio, dtype=dtype, copy=copy)

    def save(self, path: Location) -> None:
        """Write 16-bit audio, as WAV or FLAC by the extension."""
        write_audio(Path(path), self.audio, self.sample_rate)

    def save_timestamps(self, path: Location) -> None:
        """Write JSON, SRT or VTT, by the extension."""
        write_timestamps(Path(path), words=self.words, phonemes=self.phonemes)


def joined(chunks: Iterable[Speech]) -> Speech:
    parts = list(chunks)
    return Speech(
        audio=np.concatenate([part.audio for part in parts]),
        sample_rate=parts[0].sample_rate,
        f0=np.concatenate([part.f0 for part in parts]),
        words=tuple(word for part in parts for word in part.words),
        phonemes=tuple(phoneme for part in parts for phoneme in part.phonemes),
    )
