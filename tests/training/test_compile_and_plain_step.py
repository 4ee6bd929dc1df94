import json
import sys
from functools import partial
from unittest.mock import patch

import pytest
import torch
from helpers import ROOT, TINY, metrics_of, perturb_weights, run_command

from sifivits.data_utils.sampler import choose_shapes
from sifivits.training import loop
from sifivits.training.step import train_step


def gradients_after(project, steps, *overrides, prepare=lambda state: state, step=train_step):
    """Of every network, each perturbed so that all its branches count."""
    state, batch = project.state_and_batch(*overrides)
    state = prepare(state)
    for trainable in state.trainables.values():
        perturb_weights(trainable.network).train()
    for _ in range(steps):
        step(state, batch)
    return state, {name: [p.grad for p in x.parameters] for name, x in state.trainables.items()}


@pytest.mark.skipif(bool(torch.version.cuda), reason="needs a CPU build of torch")
@pytest.mark.parametrize("compiles", ["null", "true"])
def test_on_fake_cuda_tensors_the_step_is_captured_once(compiles):
    settings = ["-c", TINY, "train.precision=fp16", f"train.compile={compiles}"]
    result = run_command(sys.executable, ROOT / "benchmarks/fake_cuda.py", *settings)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)
    assert figures["graph_breaks"] == figures["recompilations"] == figures["recaptures"] == 0
    assert bool(figures["compiled_graphs"]) == (compiles == "true")
    assert 0 < figures["calls_outside_graphs"] < 0.2 * figures["calls_in_graphs"]


@pytest.mark.slow
def test_compiled_kernels_give_the_plain_losses_without_recompiling(project, monkeypatch, caplog):
    """This uses the real compiler for two shapes and two epochs, which takes many minutes."""
    monkeypatch.setattr(
        "sifivits.data_utils.sampler.choose_shapes", partial(choose_shapes, count=2)
    )
    settings = ["train.compile=true", "train.max_steps=8"]
    counts, trials = [], loop.run_trials

    def counted(state, batches):
        trials(state, batches)
        counts.append(torch._dynamo.utils.counters["stats"]["unique_graphs"])

    with patch.object(loop, "run_trials", counted):
        compiled = metrics_of(project.train(*settings))
    assert "plain step" not in caplog.text
    assert counts == [torch._dynamo.utils.counters["stats"]["unique_graphs"]]
    with patch.object(loop, "run_trials", lambda state, _: state.fast.fall_back()):
        plain = metrics_of(project.train(*settings, name="plain"))
    for found, expected in zip(compiled, plain, strict=True):
        losses = {name: expected[name] for name in expected if name.startswith("loss/")}
        assert {name: found[name] for name in losses} == pytest.approx(losses, rel=1e-3)


def test_the_step_equals_the_plain_one(project, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from plain_step import plain_state, plain_step

    def made_plain(state):
        sizes = {
            "symbols": state.synthesizer.network.text_side.text_encoder.embedding.num_embeddings
        }
        return plain_state(state.config, state.dist, speakers=2, **sizes)

    same = ["optimizer.muon_learning_rate=null", "discriminator.duration.dropout=0"]
    ours, gradients = gradients_after(project, 1, *same)
    plain, expected = gradients_after(project, 1, *same, prepare=made_plain, step=plain_step)
    torch.testing.assert_close(gradients["G"], expected["G"], rtol=1e-3, atol=1e-4)
    for name in ("D", "DUR"):  # the plain step leaves G's gradients in theirs
        torch.testing.assert_close(*(each.trainables[name].parameters for each in (ours, plain)))


def test_the_benchmark_runs_without_a_corpus():
    script = ROOT / "benchmarks" / "speed.py"
    result = run_command(
        sys.executable, script, "-c", TINY, "data.train=null", "--steps=1", "--no-loader"
    )
    assert result.returncode == 0, result.stderr
    rows = {line[:24].strip(): line.split()[-2:] for line in result.stdout.splitlines()}
    ours, plain = (int(reads) for reads in rows["Device reads"])
    assert ours == 0 < plain
