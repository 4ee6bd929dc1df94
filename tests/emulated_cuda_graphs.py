"""CUDA graphs for a CPU. As on a GPU, a replay runs no Python, and uses the captured memory."""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
UNUSED = ("Stream", "current_stream", "synchronize", "graph_pool_handle")


class Graph:
    def __init__(self):
        self.calls, self.replays = [], 0

    def replay(self):
        self.replays += 1
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for operator, arguments, options, outputs in self.calls:
                results = tree_leaves(operator(*arguments, **options))
                for output, result in zip(tree_leaves(outputs), results, strict=True):
                    if isinstance(output, torch.Tensor):
                        output.copy_(result)


class Recorder(TorchDispatchMode):
    def __init__(self, graph, pool):
        super().__init__()
        self.graph = graph

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        if WAITING & {*operator.tags}:
            raise RuntimeError(f"{operator} waits for the device during a capture")
        given = memory_of((args, kwargs or {}))
        result = operator(*args, **(kwargs or {}))
        if not (operator.is_view or torch.Tag.inplace_view in operator.tags):
            self.graph.calls.append((operator, *given, memory_of(result)))
        return result


def memory_of(nested):
    """Keep each tensor's memory and layout as they are now, without its autograd state."""

    def alias(x):
        bare = x.new_empty(0).set_(x.untyped_storage(), x.storage_offset(), x.shape, x.stride())
        return bare.conj() if x.is_conj() else bare

    return tree_map_only(torch.Tensor, alias, nested)


@contextmanager
def emulated_cuda_graphs():
    """Yield the list of all graphs. A step captures them unless `train.compile` is false."""
    graphs = []

    def new_graph():
        graphs.append(Graph())
        return graphs[-1]

    replacements = {
        "sifivits.training.state.captures_graphs": lambda train, _: train.compile is not False,
        "torch.cuda.CUDAGraph": new_graph,
        "torch.cuda.graph": Recorder,
        "torch.cuda.stream": nullcontext,
        **{f"torch.cuda.{name}": Mock() for name in UNUSED},
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        yield graphs
