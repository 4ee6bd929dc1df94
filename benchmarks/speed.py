"""A training step beside a plain one: `python benchmarks/speed.py [-c 44khz] [KEY=VALUE ...]`.

It needs no corpus, and uses a GPU if there is one. A step has clips of 400 frames and 60 symbols.
With `data.train`, padding is measured on that corpus, and otherwise on made-up lengths.
"""

import argparse
import logging
import resource
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from plain_step import plain_state, plain_step
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from sifivits.audio.io import write_audio
from sifivits.batch import Batch
from sifivits.commons import without_tf32
from sifivits.config.keys import with_values
from sifivits.config.loading import load_config
from sifivits.config.schema import Config
from sifivits.data_utils import synthetic
from sifivits.data_utils.collate import collate
from sifivits.data_utils.dataset import ClipDataset, Example
from sifivits.data_utils.loader import BatchDataset
from sifivits.data_utils.preprocess.prepare import prepare
from sifivits.data_utils.preprocess.resolve_config import apply_corpus
from sifivits.data_utils.sampler import BatchIndices, BucketSampler, TrainProgress
from sifivits.modules import monotonic_alignment
from sifivits.text.symbols import TokenSequence
from sifivits.training.device import describe_device, set_device
from sifivits.training.distributed import DistContext
from sifivits.training.start import describe_voice
from sifivits.training.state import State
from sifivits.training.step import train_step
from sifivits.training.trial import run_trials
from sifivits.utils.allocator import keep_freed_memory
from sifivits.utils.terminal import print_table

FRAMES, SYMBOLS, MATRIX = 400, 60, 2048
WARM_UP_STEPS = 4  # a GPU records its graphs in them, and on a CPU the heap is still growing
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

Step = Callable[[], object]


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(work: Step) -> float:
    started = clock()
    work()
    return clock() - started


def gigaflops(device: torch.device) -> float:
    """The best of a few float32 products."""
    matrix = torch.randn(MATRIX, MATRIX, device=device)
    with without_tf32(matrix):
        return 2 * MATRIX**3 / 1e9 / min(timed(lambda: matrix @ matrix) for _ in range(4))


def made_up_batch(config: Config, frames: int = FRAMES, symbols: int = SYMBOLS) -> Batch:
    torch.manual_seed(0)
    hz = torch.linspace(120, 240, frames)
    examples = [
        Example(
            TokenSequence.plain(range(symbols)),
            speaker=0,
            audio=0.1 * torch.randn(frames * config.audio.hop_length),
            hz=hz,
            voiced=torch.rand(frames) > 0.3,
        )
        for _ in range(config.train.batch_size)
    ]
    return collate(examples, config, seed=0)


@contextmanager
def timing_phases(state: State, phases: dict[str, list[float]]) -> Iterator[None]:
    """A phase ends with the synthesizer's forward pass, or with a network's update."""
    last = clock()

    def ending(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def marked(*arguments: Any, **options: Any) -> Any:
            nonlocal last
            result = function(*arguments, **options)
            phases[name].append(clock() - last)
            last += phases[name][-1]
            return result

        return marked

    ends = {"G's forward pass": (state.synthesizer.network, "forward")}
    ends |= {f"{name}'s update": (each, "step") for name, each in state.trainables.items()}
    with ExitStack() as stack:
        for name, (owner, method) in ends.items():
            stack.enter_context(patch.object(owner, method, ending(name, getattr(owner, method))))
        yield


def count_calls(step: Step) -> Counter[str]:
    """Operators in CUDA graphs are not counted. The CPU's own search is no device read."""
    counts, search = Counter[str](), monotonic_alignment.search

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(
            self, operator: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            counts["calls"] += 1
            counts["reads"] += bool(WAITING & {*operator.tags})
            return operator(*args, **(kwargs or {}))

    class Copies(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            counts["reads"] += function.__name__ in ("tolist", "numpy", "cpu")
            return function(*args, **(kwargs or {}))

    def search_uncounted(scores: torch.Tensor, **lengths: torch.Tensor) -> torch.Tensor:
        with torch._C.DisableTorchFunction():
            return search(scores, **lengths)

    with (
        torch.compiler.set_stance("force_eager"),
        patch.object(monotonic_alignment, "search", search_uncounted),
        Operators(),
        Copies(),
    ):
        step()
    return counts


def measure_step(config: Config, steps: int, *, plain: bool) -> dict[str, str]:
    dist = DistContext(set_device(config.train))
    on_gpu = dist.device.type == "cuda"
    if not (plain or on_gpu):
        keep_freed_memory()  # as a run does
    state = (plain_state if plain else State)(config, dist, symbols=SYMBOLS, speakers=1)
    batch, dynamo = made_up_batch(config).to(dist.device), torch._dynamo.utils.counters
    print(describe_device(dist.device, 1, state.precision), flush=True)

    def step() -> None:
        (plain_step if plain else train_step)(state, batch)

    def warm_up() -> None:
        if state.fast.enabled:
            run_trials(state, [batch])  # as a run does, so a warning says if the fast path fails
        for _ in range(WARM_UP_STEPS):
            step()

    warming = timed(warm_up)
    graphs, phases = dynamo["stats"]["unique_graphs"], defaultdict(list)
    seconds, speeds = [], []
    for _ in range(steps):
        speeds.append(gigaflops(dist.device))
        with ExitStack() as stack:
            if not on_gpu:  # where waiting for each phase would slow the step
                stack.enter_context(timing_phases(state, phases))
            seconds.append(timed(step))
    for _ in range(steps if on_gpu else 0):
        with timing_phases(state, phases):
            step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_reserved() if on_gpu else peak
    counts = count_calls(step)
    cost = median(speeds) * median(seconds) / len(batch.audio)
    figures = {
        "Seconds for a step": f"{median(seconds):.4g}",
        **{f"  {name}": f"{median(each):.3g}" for name, each in phases.items()},
        "GFLOP/s of a matrix product": f"{median(speeds):,.0f}",
        "Cost: that times seconds for a clip": f"{cost:.0f}",
        "Operator calls": f"{counts['calls']:,}",
        "Device reads": f"{counts['reads']:,}",
        "Peak memory, GB": f"{peak / 1e9:.1f}",
        "Seconds to warm up": f"{warming:.0f}",
    }
    if on_gpu:
        figures["GPU's busy share"] = f"{busy_share(step, median(seconds)):.0%}"
    if state.fast.compiles:
        state.progress = TrainProgress(step=1)
        train_step(state, batch)  # with other rates and another MAS noise
        figures["Compiled graphs"] = str(graphs)
        figures["Graph breaks"] = str(dynamo["graph_break"].total())
        figures["Recompilations after warm-up"] = str(dynamo["stats"]["unique_graphs"] - graphs)
    return figures


def describe_padding(config: Config) -> str:
    if config.data.train:
        frames = np.array([clip.frames for clip in prepare(config).train])
    else:
        frames = np.random.default_rng(0).integers(FRAMES // 4, 2 * FRAMES, 10_000)
    cpu, gpu = (BucketSampler(frames, config.train, symbols=x) for x in (None, frames))
    return (
        f"Padding in batches of {config.train.batch_size}: {cpu.padding_share():.1%} of frames "
        f"on a CPU, and {gpu.padding_share():.1%} with a GPU's {len(gpu.shapes)} shapes."
    )


def busy_share(step: Step, seconds: float) -> float:
    """The time of one step's kernels, divided by the time of a step that is not profiled."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        timed(step)
    return sum(event.self_device_time_total for event in profile.key_averages()) / 1e6 / seconds


def loader_speed(config: Config) -> float:
    """Clips a second on one thread, as a worker has, from a cache of clips of about 400 frames."""
    torch.set_num_threads(1)
    random, size = np.random.default_rng(0), config.train.batch_size
    syllables = round(FRAMES * config.audio.hop_length / config.audio.sample_rate / 0.42)
    text = " ".join(["ma"] * syllables)
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(32):
            wave = synthetic.render(text, "high", random)
            write_audio(Path(scratch, f"{index}.wav"), wave, synthetic.SAMPLE_RATE)
            Path(scratch, f"{index}.txt").write_text(text, encoding="utf-8")
        places = {"train": scratch, "val": None, "format": "auto", "cache_dir": f"{scratch}/.cache"}
        places |= {"frontend": "chars", "language": "en-us"}
        config = with_values(config, {f"data.{key}": places[key] for key in places})
        corpus = prepare(config)
        clips = ClipDataset(corpus.train, describe_voice(apply_corpus(config, corpus), corpus))
        batches, drawn = (
            BatchDataset(clips, clips.config),
            random.integers(len(clips), size=(20, size)),
        )
        draws = [
            BatchIndices(each.tolist(), seed, TrainProgress()) for seed, each in enumerate(drawn)
        ]
        return size / median(timed(lambda draw=draw: batches[draw]) for draw in draws)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", default="44khz")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    on_gpu = torch.cuda.is_available()
    parser.add_argument("--batch-size", type=int, default=32 if on_gpu else 4, help="of the step")
    parser.add_argument("--steps", type=int, default=20 if on_gpu else 3)
    parser.add_argument("--no-plain", action="store_true", help="leave out the plain step")
    parser.add_argument("--no-loader", action="store_true", help="leave out the data loader")
    arguments = parser.parse_intermixed_args()
    recipe = load_config(arguments.config, arguments.overrides)
    starts = {f"schedule.{kind}_adversarial_start": 0 for kind in ("waveform", "duration")}
    config = with_values(recipe, starts | {"train.batch_size": arguments.batch_size})

    # A process for each, so that neither inherits the other's memory or kernels.
    names = ["Ours"] if arguments.no_plain else ["Ours", "Plain"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        sides = [
            pool.submit(measure_step, config, arguments.steps, plain=name == "Plain").result()
            for name in names
        ]
    rows = [[label, *(side.get(label, "") for side in sides)] for label in sides[0]]
    print_table([[f"Batch of {arguments.batch_size}", *names], *rows])
    if not arguments.no_plain:
        ours, plain = (float(side["Seconds for a step"]) for side in sides)
        print(f"Ours takes {plain / ours:.2f} times as many steps a second.")
    logging.getLogger("sifivits").setLevel(logging.ERROR)  # of the made-up corpus's oddities
    print(describe_padding(recipe))
    if not arguments.no_loader:
        print(f"One loader worker: {loader_speed(recipe):.0f} clips a second.")


if __name__ == "__main__":
    main()
