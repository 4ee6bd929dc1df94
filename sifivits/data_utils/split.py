"""Holding out clips for validation."""

from collections import Counter

from sifivits.config.schema import Config
from sifivits.data_utils.corpus import Clip
from sifivits.utils.errors import UserError
from sifivits.utils.seeds import derive_seed


def hold_out(clips: list[Clip], config: Config) -> tuple[list[Clip], list[Clip]]:
    """Split by a hash of each clip's text, so that reordering the list changes nothing."""
    counts = Counter(need for clip in clips for need in _taught_by(clip))
    candidates = sorted(
        (index for index, clip in enumerate(clips) if counts["speaker", clip.row.speaker] > 1),
        key=lambda i: (derive_seed(config.train.seed, clips[i].row.text), clips[i].row.path),
    )
    if not candidates:
        raise UserError(
            "data.train: no speaker has a second clip to hold out for validation. Add clips, or "
            "set data.val. If the second column is no speaker, set data.format to ljspeech."
        )
    held: set[int] = set()
    for index in candidates:
        if len(held) == min(config.data.val_clips, max(1, len(clips) // 20)):
            break
        if all(counts[need] > 1 for need in _taught_by(clips[index])):
            counts.subtract(_taught_by(clips[index]))
            held.add(index)
    held = held or {candidates[0]}
    train = [clip for index, clip in enumerate(clips) if index not in held]
    return train, [clips[index] for index in sorted(held)]


def _taught_by(clip: Clip) -> set[tuple[str, str]]:
    """What must not lose its last training clip."""
    symbols = {("symbol", symbol) for symbol in clip.symbols}
    return symbols | {("speaker", clip.row.speaker), ("language", clip.sentence.language)}
