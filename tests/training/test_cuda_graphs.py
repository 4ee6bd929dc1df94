"""The default path of a GPU through the real loop, with CUDA graphs that a CPU emulates."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
from emulated_cuda_graphs import emulated_cuda_graphs
from helpers import assert_same_set, gradients_of, metrics_of
from torch.multiprocessing.spawn import start_processes

from sifivits.data_utils.sampler import choose_shapes
from sifivits.training import loop
from sifivits.training.distributed import LaunchEnv, init_distributed
from sifivits.training.fast_path import FastPath
from sifivits.training.setup import set_up_run

# Each discriminator starts during the run, and long clips have smaller batches.
SETTINGS = [
    *("train.max_steps=8", "train.eval_interval=4", "train.average_decay=0.9"),
    *("schedule.waveform_adversarial_start=2", "schedule.duration_adversarial_start=3"),
    *("train.batch_size=2", "train.max_batch_frames=330"),
]
TWO_SHAPES = partial(choose_shapes, count=2)


def without_graphs(state, _batches):
    state.fast.fall_back()


def assert_close_sets(first, second, step):
    for name in ("G", "D", "DUR"):
        models = (torch.load(run / f"{name}_{step}.pth")["model"] for run in (first, second))
        torch.testing.assert_close(*models, rtol=0, atol=2e-3)


@pytest.fixture
def graphs(monkeypatch):
    monkeypatch.setattr("sifivits.data_utils.sampler.choose_shapes", TWO_SHAPES)
    with emulated_cuda_graphs() as graphs:
        yield graphs


def test_a_run_in_graphs_follows_the_plain_run_and_resumes(project, graphs, caplog):
    call, after_trials = FastPath.__call__, []

    def checked(fast, function, **options):
        """After the trials, every function that asks for a graph must replay one."""
        result = call(fast, function, **options)

        def replaying(*arguments, **keywords):
            before = sum(graph.replays for graph in graphs)
            output = result(*arguments, **keywords)
            if fast.is_final:
                after_trials.append(sum(graph.replays for graph in graphs) - before)
            return output

        return replaying

    with patch.object(FastPath, "__call__", checked):
        run = project.train(*SETTINGS)
    assert "Training uses" not in caplog.text
    assert set(after_trials) == {1}
    with patch.object(loop, "run_trials", without_graphs):
        plain = project.train(*SETTINGS, name="plain")
    for found, expected in zip(metrics_of(run), metrics_of(plain), strict=True):
        names = [name for name in expected if name.startswith(("loss/", "val/", "grad_norm/"))]
        assert [found[x] for x in names] == pytest.approx([expected[x] for x in names], rel=1e-3)

    project.train(*SETTINGS, "train.max_steps=4", name="resumed")
    assert_same_set(run, project.train(*SETTINGS, name="resumed"), 8)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_graphs_follow_the_weights_in_mixed_precision(project, graphs, precision):
    def second_step(compile_setting):
        settings = [f"train.precision={precision}", f"train.compile={compile_setting}"]
        state, batch = project.state_and_batch(*settings)
        before = state.state_dict()
        for _ in range(2):
            state.load_state_dict(before)
            state.reset_scaler(8.0)
            result = gradients_of(state, batch)  # this moves the weights
            before["G"]["model"]["autoencoder.latent_to_mel.weight"] *= 2
        return result

    torch.testing.assert_close(second_step("null"), second_step("false"), rtol=0.02, atol=0.02)
    assert any(graph.replays for graph in graphs)


def train_as_rank(rank, setups, file):
    torch.set_num_threads(1)
    with (
        init_distributed(setups[0].config.train, LaunchEnv(rank, 2, rank, file)) as dist,
        emulated_cuda_graphs() as graphs,
        patch("sifivits.data_utils.sampler.choose_shapes", TWO_SHAPES),
        patch.object(loop, "synthesis_metrics", lambda *_: {}),
    ):
        assert loop.run(setups[0], dist).fast.captures
        assert any(graph.replays > 2 for graph in graphs)
        with patch.object(loop, "run_trials", without_graphs):
            loop.run(setups[1], dist)


@pytest.mark.slow
def test_two_ranks_average_the_gradients_of_graphs(project, tmp_path):
    settings, names = [*SETTINGS, "train.max_steps=5"], ("graphs", "plain")
    setups = [set_up_run(project.launch_config(*settings, name=name), ranks=2) for name in names]
    start_processes(train_as_rank, (setups, tmp_path / "rendezvous"), 2)
    assert_close_sets(*(setup.folder for setup in setups), 5)
