"""The batches of a GPU, on 20 simulated corpora: `python benchmarks/batch_shapes.py`."""

import argparse
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sifivits.config.schema import TrainConfig
from sifivits.data_utils.sampler import BucketSampler
from sifivits.utils.terminal import print_table

FRAMES_PER_SECOND, SYMBOLS_PER_FRAME = 22050 / 256, 0.35
SECONDS: dict[str, Callable[[np.random.Generator, int], NDArray[np.float64]]] = {
    "audiobook": lambda random, clips: random.triangular(1, 9, 10, clips),
    "slice": lambda random, clips: random.uniform(2, 15, clips),
    "prompts": lambda random, clips: random.normal(3, 0.8, clips).clip(1, 7),
    "long tail": lambda random, clips: random.lognormal(1.5, 0.6, clips).clip(0.7, 30),
    "one of 29 s": lambda random, clips: np.append(random.uniform(1, 10, clips - 1), 29),
}
SIZES = [(1000, 1), (3000, 2), (13_000, 1), (13_000, 8)]  # clips, and GPUs


class Figures(NamedTuple):
    most_frames: int  # padded, in one rank's batch
    trial_frames: int  # in the largest batch of the trials
    fast_share: float  # of the batches: those with a shape and a size that had a trial
    padding: float


def simulate(epochs: int) -> Iterator[tuple[str, Figures]]:
    for kind, draw in SECONDS.items():
        for clips, ranks in SIZES:
            random = np.random.default_rng(clips + ranks)
            frames = (draw(random, clips) * FRAMES_PER_SECOND).astype(np.int64)
            symbols = (frames * SYMBOLS_PER_FRAME * random.uniform(0.7, 1.3, clips)).astype(int)
            sampler = BucketSampler(frames, TrainConfig(), symbols=symbols, ranks=ranks)
            tried = {(draw.shape, len(draw.clips)) for draw in sampler.trial_draws()}
            sizes, fast, real = [], [], 0
            for batch in (batch for epoch in range(epochs) for batch in sampler.epoch(epoch)):
                shape, size = sampler.shape_of(batch), len(batch) // ranks
                fits = frames[batch].max() <= shape.frames and symbols[batch].max() <= shape.symbols
                sizes.append(shape.frames * size)
                fast.append(fits and (shape, size) in tried)
                real += frames[batch].sum()
            largest = max(shape.frames * size for shape, size in tried)
            padding = 1 - real / (ranks * sum(sizes))
            name = f"{kind}, {clips:,} clips, {ranks} GPU"
            yield name, Figures(max(sizes), largest, float(np.mean(fast)), padding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=100)
    rows = [["Corpus", "Most frames", "In the trial", "Fast path", "Padding"]]
    for name, (most, trial, fast, padding) in simulate(parser.parse_args().epochs):
        rows.append([name, f"{most:,}", f"{trial:,}", f"{fast:.0%}", f"{padding:.1%}"])
    print_table(rows)


if __name__ == "__main__":
    main()
