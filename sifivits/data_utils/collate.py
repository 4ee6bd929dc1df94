"""Collating examples into a batch, with a random segment of each clip and its excitation."""

from collections.abc import Sequence

import torch

from sifivits.audio.pitch_shift import shifted_segment
from sifivits.batch import Batch, Pitch, Segment, TextBatch, Transcripts, pad_and_stack
from sifivits.commons import Noise, slice_segments
from sifivits.config.schema import Config, ShiftedTargetsConfig
from sifivits.data_utils.dataset import Example
from sifivits.data_utils.sampler import Shape, padded_length
from sifivits.models.autoencoder import vocoder_class

SHIFT_SEMITONES = (-12.0, 12.0)  # the range of shifted targets


def collate(
    examples: Sequence[Example],
    config: Config,
    *,
    seed: int,
    whole: bool = False,
    shape: Shape | None = None,
) -> Batch:
    """Pad and stack. With `whole`, the segment is the entire clip, as validation needs.

    The examples that have a text come first, and decide the shape. The others are cropped to it.
    """
    generator = torch.Generator().manual_seed(seed)
    hop = config.audio.hop_length
    sequences = [example.tokens for example in examples if example.tokens is not None]
    symbol_lengths = [len(tokens.ids) for tokens in sequences]
    longest = max(len(example.hz) for example in examples[: len(sequences) or None])
    needed = Shape(longest, max(symbol_lengths, default=1))
    shape = needed if whole else shape or Shape(*map(padded_length, needed))
    frames = max(shape.frames, config.train.segment_frames)
    size = frames if whole else config.train.segment_frames
    examples = [_cropped(example, frames, hop, generator) for example in examples]
    lengths = torch.tensor([len(example.hz) for example in examples])

    audio = pad_and_stack([example.audio for example in examples], frames * hop)
    pitch = Pitch(
        hz=pad_and_stack([example.hz for example in examples], frames),
        voiced=pad_and_stack([example.voiced for example in examples], frames),
    )
    choices = (lengths - size).clamp(min=0) + 1
    starts = (torch.rand(len(examples), generator=generator, dtype=torch.float64) * choices).long()
    segment_pitch = Pitch(
        *(slice_segments(values[:, None], starts, size)[:, 0] for values in pitch)
    )
    recorded = slice_segments(audio[:, None], starts * hop, size * hop)[:, 0]
    target = recorded.clone()
    if config.shifted_targets.share and not whole:
        for row, factor in _draw_shifts(len(examples), config.shifted_targets, generator).items():
            wave, f0 = audio[row].numpy(), pitch.f0[row].numpy()
            shifted = shifted_segment(
                wave, f0, config.audio, start=int(starts[row]), frames=size, factor=factor
            )
            target[row] = torch.from_numpy(shifted)
            segment_pitch.hz[row] *= factor
    noise, make_excitation = Noise(generator=generator), vocoder_class(config).excitation
    takes = [make_excitation(segment_pitch, config, noise)]
    if config.loss.mel_repulsion and not whole:
        phase = float(torch.rand((), generator=generator))
        takes.append(make_excitation(segment_pitch, config, noise, phase))
    text_batch = TextBatch.of(sequences, shape.symbols) if sequences else None
    return Batch(
        transcripts=text_batch and Transcripts(text_batch, torch.tensor(symbol_lengths)),
        speakers=torch.tensor([example.speaker for example in examples]),
        styles=torch.tensor([example.style for example in examples]),
        audio=audio,
        frame_lengths=lengths,
        pitch=pitch,
        segment=Segment(starts, recorded, target, segment_pitch, torch.stack(takes, dim=1)),
    )


def _cropped(example: Example, frames: int, hop: int, generator: torch.Generator) -> Example:
    if (excess := len(example.hz) - frames) <= 0:
        return example
    start = int(torch.randint(excess + 1, (), generator=generator))
    kept = slice(start, start + frames)
    audio = example.audio[kept.start * hop : kept.stop * hop]
    return example._replace(audio=audio, hz=example.hz[kept], voiced=example.voiced[kept])


def _draw_shifts(
    clips: int, config: ShiftedTargetsConfig, generator: torch.Generator
) -> dict[int, float]:
    """Choose the clips to pitch-shift, and return the F0 factor of each by its row in the batch."""
    low, high = SHIFT_SEMITONES
    return {
        row: 2 ** ((low + fraction * (high - low)) / 12)
        for row, (chance, fraction) in enumerate(torch.rand(clips, 2, generator=generator).tolist())
        if chance < config.share
    }
