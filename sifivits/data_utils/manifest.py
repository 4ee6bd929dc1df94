"""Clips packed into one block of memory, which ranks and loader workers share and do not copy."""

import marshal
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import NDArray

from sifivits.data_utils.corpus import Clip
from sifivits.data_utils.lists.rows import Row
from sifivits.data_utils.recording import Facts
from sifivits.text.sounds import Sentence, Sound


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


class Manifest(Sequence[Clip]):
    """Tensors, since multiprocessing hands those over as shared memory.

    A row's `reading` and `phones` are left behind, as its sentence is already read.
    """

    def __init__(self, clips: Iterable[Clip]) -> None:
        sounds, packed, ends, frames = _Numbering(), bytearray(), array("q", [0]), array("q")
        for clip in clips:
            row, sentence = clip.row, clip.sentence
            numbers = array("I", map(sounds.__getitem__, sentence.sounds)).tobytes()
            written = (str(row.filelist), row.line, row.path, row.speaker, row.text, row.language)
            read = (sentence.text, sentence.language, numbers)
            audio = (str(clip.entry), clip.content, array("d", clip.facts).tobytes(), clip.pitch)
            packed += marshal.dumps((written, read, audio))
            ends.append(len(packed))
            frames.append(clip.frames)
        self._sounds: list[Sound] = list(sounds)
        self._packed = torch.from_numpy(np.frombuffer(packed, np.uint8))
        self._ends = torch.from_numpy(np.array(ends))
        self._frames = torch.from_numpy(np.array(frames))

    def frame_counts(self) -> NDArray[np.int64]:
        """[clips]. A copy: starting a worker moves the tensor, and would leave a view dangling."""
        return self._frames.numpy().copy()

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Clip]: ...
    def __getitem__(self, index: int | slice) -> Clip | list[Clip]:
        found = range(len(self))[index]
        if isinstance(found, range):
            return [self[each] for each in found]
        start, end = self._ends[found : found + 2].tolist()
        written, read, audio = marshal.loads(self._packed[start:end].numpy().tobytes())
        filelist, *cells = written
        text, language, numbers = read
        entry, content, facts, pitch = audio
        sounds = tuple(self._sounds[number] for number in array("I", numbers))
        return Clip(
            Row(Path(filelist), *cells),
            Sentence(text, language, sounds),
            Path(entry),
            content,
            int(self._frames[found]),
            Facts(*array("d", facts)),
            pitch,
        )
