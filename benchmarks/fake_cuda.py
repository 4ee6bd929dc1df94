"""Start training on fake CUDA tensors, which needs no GPU: `python benchmarks/fake_cuda.py`.

It finds wrong devices, values that are read from the device, and copies from the host that a CUDA
graph cannot hold. It counts the operators that run outside graphs. With `train.compile=true`, it
also traces the compiled functions. It runs no kernel, so its seconds are only those of the host.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

import torch
from speed import SYMBOLS, made_up_batch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_leaves

from sifivits.batch import map_tensors
from sifivits.config.loading import load_config
from sifivits.config.schema import Config
from sifivits.data_utils.sampler import TrainProgress
from sifivits.training.distributed import DistContext
from sifivits.training.state import State
from sifivits.training.step import train_step

DEVICE = torch.device("cuda", 0)
# These only describe or allocate memory, and launch no kernel.
WITHOUT_KERNEL = ("prim.", "profiler.", "aten.empty", "aten.new_empty", "aten._unsafe_view")
UNUSED = ("Stream", "current_stream", "synchronize", "graph_pool_handle")


class CountingMode(FakeTensorMode):
    """A fake tensor has no value, so reading one raises an error."""

    def __init__(self) -> None:
        super().__init__(allow_non_fake_inputs=True)
        self.calls, self.depth = Counter[str](), 0
        self.captured: Counter[str] | None = None  # the operators of the graph being captured
        self.graph_sizes: list[int] = []

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not self.depth and self.captured is not None:
            tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
            if any(x.fake_device != DEVICE if isinstance(x, FakeTensor) else True for x in tensors):
                raise RuntimeError(f"{operator} has a tensor on the host inside a CUDA graph.")
        if not (self.depth or operator.is_view or str(operator).startswith(WITHOUT_KERNEL)):
            (self.calls if self.captured is None else self.captured)[str(operator)] += 1
        with self.uncounted():
            return super().__torch_dispatch__(operator, types, args, kwargs)

    @contextmanager
    def capturing(self, _graph: object, **_options: object) -> Iterator[None]:
        self.captured = Counter()
        yield
        self.graph_sizes.append(self.captured.total())
        self.captured = None

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def compile_graph(self, graph: torch.fx.GraphModule, _inputs: Any) -> Callable[..., Any]:
        return make_boxed_func(self.uncounted()(graph))


def move_buffers(network: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Fake parameters cannot be moved, so they are created on the device."""
    for module in network.modules():
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, torch.empty(buffer.shape, dtype=buffer.dtype, device=device))
    return network


def rerun_with_stub_backend() -> int:
    root = Path(torch.__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        library, source = f"{scratch}/fake_cuda.so", Path(__file__).with_suffix(".cpp")
        paths = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
        build = ["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", library, *paths]
        subprocess.run([*build, "-lc10", "-ltorch_cpu"], check=True)
        return subprocess.call(
            [sys.executable, *sys.argv], env=os.environ | {"LD_PRELOAD": library}
        )


@contextmanager
def pretending_to_have_a_gpu(mode: CountingMode) -> Iterator[None]:
    backend = aot_autograd(fw_compiler=mode.compile_graph, keep_inference_input_mutations=True)
    replacements = {
        "torch.compile": partial(torch.compile, backend=backend),
        "torch.cuda.graph": mode.capturing,
        "torch.cuda.CUDAGraph": lambda: Mock(replay=partial(mode.calls.update, ["replay"])),
        "torch.cuda.stream": nullcontext,
        **{f"torch.cuda.{name}": Mock() for name in UNUSED},
        "torch._subclasses.FakeTensor.data_ptr": lambda tensor: tensor.untyped_storage()._cdata,
        "torch.nn.Module.to": move_buffers,
        "torch.utils._foreach_utils._foreach_supported_types": [FakeTensor],  # as real tensors are
        "torch.cuda.is_bf16_supported": lambda including_emulation=True: True,
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield


def trace(config: Config) -> dict[str, Any]:
    """Take two steps of one shape. The first captures the graphs, and the second replays them."""
    batch, mode, counters = made_up_batch(config), CountingMode(), torch._dynamo.utils.counters
    with pretending_to_have_a_gpu(mode), mode:
        with DEVICE:
            state = State(config, DistContext(DEVICE), symbols=SYMBOLS, speakers=1)
        on_gpu = map_tensors(batch, lambda x: torch.empty(x.shape, dtype=x.dtype, device=DEVICE))
        started = time.process_time()
        train_step(state, on_gpu)
        seconds, traced = time.process_time() - started, counters["stats"]["unique_graphs"]
        graphs = len(mode.graph_sizes)
        mode.calls.clear()
        state.progress = TrainProgress(1)  # the rates and the MAS noise change
        train_step(state, on_gpu)
    return {
        "first_step_seconds": round(seconds, 1),
        "cuda_graphs": graphs,
        "recaptures": len(mode.graph_sizes) - graphs,
        "compiled_graphs": traced,
        "recompilations": counters["stats"]["unique_graphs"] - traced,
        "graph_breaks": counters["graph_break"].total(),
        "calls_in_graphs": sum(mode.graph_sizes),
        "calls_outside_graphs": mode.calls.total(),
        "most_frequent": dict(mode.calls.most_common(6)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", default="22khz")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_intermixed_args()
    if torch.version.cuda:
        raise SystemExit("This needs a CPU build of torch. With a GPU, run `make gpu-check`.")
    if "fake_cuda" not in os.environ.get("LD_PRELOAD", ""):
        raise SystemExit(rerun_with_stub_backend())
    starts = [f"schedule.{kind}_adversarial_start=0" for kind in ("waveform", "duration")]
    config = load_config(arguments.config, [*starts, *arguments.overrides])
    print(json.dumps(trace(config)))


if __name__ == "__main__":
    main()
