"""The bucket sampler. Each rank's clips depend only on the seed and the training progress.

Batches are padded to few shapes, because each new shape needs its own kernels and CUDA graphs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sifivits.config.schema import TrainConfig
from sifivits.utils.seeds import derive_seed

JITTER = 0.015  # the relative noise on lengths before sorting, so that batches vary by epoch
# With fewer batches, sorting would group the same clips in every epoch despite the jitter.
MIN_BATCHES_TO_SORT, ALWAYS_SORTED_CLIPS = 8, 256
SHAPING_EPOCHS = 4  # several, so that the shapes allow for the jitter
REPEATED_JITTER_FACTOR, MAX_REPEATS = 6, 20
MIN_PADDING_STEP, LENGTHS_PER_OCTAVE = 8, 32
MAX_FIXED_SHAPES = 12  # each one adds seconds to the start, and its graphs keep some memory


class Shape(NamedTuple):
    frames: int
    symbols: int


class TrainProgress(NamedTuple):
    """The numbers of steps, epochs and batches that a run has finished."""

    step: int = 0
    epoch: int = 0
    batch: int = 0  # within the epoch


class BatchIndices(NamedTuple):
    clips: list[int]
    seed: int  # for the random segments and the excitation noise
    after: TrainProgress  # the progress after training on these clips
    shape: Shape | None = None  # without one, the batch is padded only a little
    pieces: Sequence[int] = ()  # of the audio without transcripts


class BucketSampler:
    """Batches clips of similar length. Each epoch has every clip, and ranks take equal steps."""

    def __init__(
        self,
        frames: ArrayLike,
        config: TrainConfig,
        *,
        repeats: ArrayLike = 1,
        symbols: NDArray[np.int64] | None = None,
        piece_frames: ArrayLike = (),
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        """`repeats` says how often each clip is in an epoch.

        With each clip's number of `symbols`, every batch has one of a few fixed shapes, and each
        shape has one batch size. `piece_frames` are the lengths of the pieces without transcripts,
        which are drawn beside the clips and are not part of an epoch.
        """
        self.frames = np.asarray(frames)
        self.pool = np.arange(len(self.frames)).repeat(np.asarray(repeats))
        self.piece_count = np.size(piece_frames)
        self.piece_ratio = float(np.sum(piece_frames) / self.frames.sum())
        self.config, self.shapes = config, tuple[Shape, ...]()
        self.rank, self.ranks = rank, ranks
        self.parts = ranks * config.accumulation  # micro-batches in one step, over all ranks
        self.largest = min(config.batch_size, math.ceil(len(self.pool) / self.parts))
        if symbols is not None:
            batches = [batch for epoch in range(SHAPING_EPOCHS) for batch in self.epoch(epoch)]
            self.shapes = choose_shapes(self.frames, symbols, batches)

    def draws(self, start: TrainProgress) -> Iterator[BatchIndices]:
        """Yield this rank's batches forever, beginning at `start`."""
        step, epoch, done = start
        while True:
            batches = self.epoch(epoch)
            for index in range(done, len(batches)):
                seed = derive_seed(self.config.seed, "batch", step, self.rank)
                own = batches[index][self.rank :: self.ranks].tolist()
                pieces = self._draw_pieces(step, len(own))
                step += 1
                finished_epochs, batch = divmod(index + 1, len(batches))
                after = TrainProgress(step, epoch + finished_epochs, batch)
                yield BatchIndices(own, seed, after, self.shape_of(batches[index]), pieces)
            epoch, done = epoch + 1, 0

    def epoch(self, epoch: int) -> list[NDArray[np.intp]]:
        """The batches of all ranks together, in the order of training."""
        random = np.random.default_rng(derive_seed(self.config.seed, "epoch", epoch))
        noise, lengths = random.uniform(-1, 1, len(self.pool)), self.frames[self.pool]
        # The copies of a clip get more jitter, so that they fall into different batches.
        noise *= np.where(np.bincount(self.pool)[self.pool] > 1, REPEATED_JITTER_FACTOR, 1)
        step_clips = self.config.batch_size * self.parts
        few = len(self.pool) < min(MIN_BATCHES_TO_SORT * step_clips, ALWAYS_SORTED_CLIPS)
        batches = list(
            self._cut(self.pool[np.argsort(noise if few else lengths * (1 + JITTER * noise))])
        )
        order = random.permutation(len(batches)).tolist()
        if epoch == 0:
            # The largest batches come first, so that running out of memory shows early. Two are
            # needed, because the first step has no optimiser state.
            largest = sorted(order, key=lambda index: -self._cost(batches[index]))[:2]
            order = largest + [index for index in order if index not in largest]
        return [batches[index] for index in order]

    def shape_of(self, batch: NDArray[np.intp]) -> Shape | None:
        """The fixed shape that all ranks pad this batch to, if there are fixed shapes."""
        longest, size = self.frames[batch].max(), len(batch) // self.parts
        fitting = (x for x in self.shapes if x.frames >= longest and self.size_of(x) == size)
        return next(fitting, None)

    def size_of(self, shape: Shape) -> int:
        """The clips in every micro-batch of this shape."""
        return max(1, min(self.largest, self.config.frame_budget // shape.frames))

    def trial_draws(self) -> list[BatchIndices]:
        """A batch of each fixed shape, with the longest clips that fit. The largest comes first."""
        order, draws = np.argsort(-self.frames, kind="stable"), []
        for shape in sorted(self.shapes, key=lambda x: (-x.frames * self.size_of(x), -x.frames)):
            fitting = order[self.frames[order] <= shape.frames]
            clips = np.resize(fitting, self.size_of(shape) * self.config.accumulation)
            pieces = self._draw_pieces(0, len(clips))
            draws.append(BatchIndices(clips.tolist(), 0, TrainProgress(), shape, pieces))
        return draws

    def padding_share(self, epoch: int = 0) -> float:
        batches = self.epoch(epoch)
        padded = sum(len(batch) * self._padded_frames(batch) for batch in batches)
        return 1 - sum(int(self.frames[batch].sum()) for batch in batches) / padded

    def _draw_pieces(self, step: int, clips: int) -> Sequence[int]:
        """Their number depends only on the number of clips, so that a shape stays fixed."""
        if not self.piece_count:
            return ()
        size = clips // self.config.accumulation
        count = min(max(round(size * self.piece_ratio), 1), size) * self.parts
        random = np.random.default_rng(derive_seed(self.config.seed, "pieces", step))
        drawn = random.choice(self.piece_count, min(count, self.piece_count), replace=False)
        return list(map(int, np.resize(drawn, count)[self.rank :: self.ranks]))

    def _cut(self, clips: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        # The sizes to try, in order, each with the most frames that its clips may have.
        budget, sizes = self.config.frame_budget, range(self.largest, 0, -1)
        options = [(self.size_of(shape), shape.frames) for shape in self.shapes]
        start = 0
        while start < len(clips):
            for size, limit in options or ((size, budget // size) for size in sizes):
                # The last batch is filled with earlier clips, so a few clips appear twice.
                count = size * self.parts
                first = max(0, min(start, len(clips) - count))
                batch = np.resize(clips[first : first + count], count)
                longest = int(self.frames[batch].max())
                if (longest if options else padded_length(longest)) <= limit:
                    break
            yield batch
            start += count

    def _padded_frames(self, batch: NDArray[np.intp]) -> int:
        shape = self.shape_of(batch)
        return shape.frames if shape else padded_length(int(self.frames[batch].max()))

    def _cost(self, batch: NDArray[np.intp]) -> int:
        return int(self.frames[batch].max()) * len(batch)


def speaker_repeats(speakers: NDArray[np.int64], min_share: float) -> NDArray[np.int64]:
    """Repeat a speaker's clips until they number `min_share` times the mean over all speakers."""
    counts = np.bincount(speakers)
    wanted = min_share * counts[counts > 0].mean() / counts[speakers]
    return wanted.round().clip(1, MAX_REPEATS).astype(np.int64)


def padded_length(length: int) -> int:
    step = max(MIN_PADDING_STEP, 2 ** (length.bit_length() - 1) // LENGTHS_PER_OCTAVE)
    return length + -length % step


def choose_shapes(
    frames: NDArray[np.int64],
    symbols: NDArray[np.int64],
    batches: Sequence[NDArray[np.intp]],
    count: int = MAX_FIXED_SHAPES,
) -> tuple[Shape, ...]:
    """Choose the `count` shapes that pad these `batches` of clips least, by dynamic programming."""
    needed = np.repeat([frames[batch].max() for batch in batches], list(map(len, batches)))
    lengths, clips = np.unique(needed + -needed % MIN_PADDING_STEP, return_counts=True)
    before = np.append(0, clips.cumsum())
    # costs[i, j] is the total size of the clips of lengths[i : j + 1], when padded to lengths[j].
    costs = (before[1:] - before[:-1, None]) * lengths.astype(float)
    costs[np.tril_indices(len(lengths), -1)] = np.inf
    totals, starts = np.append(0, np.full(len(lengths), np.inf)), []
    for _ in range(min(count, len(lengths))):
        candidates = totals[:-1, None] + costs
        starts.append(candidates.argmin(0))
        totals = np.append(np.inf, candidates.min(0))
    shapes, end = list[Shape](), len(lengths)
    for start in reversed(starts):
        length = int(lengths[end - 1])
        shapes.insert(0, Shape(length, padded_length(int(symbols[frames <= length].max()))))
        end = start[end - 1]
    return tuple(shapes)
