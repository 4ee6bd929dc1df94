"""The trial steps at start-up, with a made-up compiler and a made-up shortage of memory."""

from functools import partial

import pytest
import torch
from emulated_cuda_graphs import emulated_cuda_graphs
from helpers import NO_RANDOMNESS, assert_same_set, metrics_of

from sifivits import UserError
from sifivits.data_utils.sampler import choose_shapes
from sifivits.models.synthesizer import Synthesizer
from sifivits.training.step import train_step


@pytest.fixture(autouse=True)
def _brief_trials(monkeypatch):
    monkeypatch.setattr("sifivits.training.trial.TRIAL_STEPS", 1)
    monkeypatch.setattr(
        "sifivits.data_utils.sampler.choose_shapes", partial(choose_shapes, count=2)
    )


SETTINGS = ["train.average_decay=0.9", "schedule.waveform_adversarial_start=1"]


class BrokenBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, loss, action):
        context.action = action
        return loss.clone()

    @staticmethod
    def backward(context, gradient):
        return context.action(gradient), None


def fail(_):
    raise RuntimeError("operation failed during capture")


@pytest.fixture
def compiler(monkeypatch):
    """Make "compiling" change one loss of the vocoder, and nothing else."""

    def compiler(change, name="mel"):
        def compile_badly(function, **_):
            def changed(*arguments):
                audio, losses = function(*arguments)
                return audio, losses | {name: change(losses[name])}

            return changed if getattr(function, "__name__", "") == "decode_segment" else function

        monkeypatch.setattr(torch, "compile", compile_badly)

    return compiler


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda loss: BrokenBackward.apply(loss, fail), "fails (RuntimeError: operation failed"),
        (lambda loss: 1.3 * loss, "for loss/"),
        (lambda loss: BrokenBackward.apply(loss, torch.neg), "a gradient for G that differs"),
        (lambda loss: loss, None),
    ],
)
def test_a_bad_fast_path_is_left_and_the_run_is_the_same(project, compiler, caplog, change, reason):
    compiler(change)
    run = project.train(*SETTINGS, "train.compile=true")
    assert (reason in caplog.text) if reason else ("plain step" not in caplog.text)
    # The same shapes, with trials that take no step.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sifivits.training.loop.run_trials", lambda state, _: state.fast.fall_back())
        assert_same_set(run, project.train(*SETTINGS, "train.compile=true", name="plain"), 2)


def test_a_wrong_gradient_of_a_light_loss_is_found(project, compiler, caplog):
    compiler(lambda loss: BrokenBackward.apply(loss, torch.neg), "residual")
    project.train(*SETTINGS, "train.compile=true", "train.max_steps=1")
    assert "the compiled step gives a gradient for G that differs" in caplog.text


@pytest.mark.parametrize("fault", [torch.zeros_like, torch.randn_like])
def test_a_wrong_gradient_of_one_small_layer_is_found(project, monkeypatch, caplog, fault):
    """That layer is behind weights that start at zero, so at first it has no true gradient."""

    def compile_badly(function, **_):
        if getattr(function, "__name__", "") != "decode_segment":
            return function
        layers = function.__self__.vocoder.envelope.modules()
        layer = next(layer for layer in layers if isinstance(layer, torch.nn.Conv1d))

        def spoil(_layer, _inputs, output):
            return BrokenBackward.apply(output, lambda x: fault(x) * x.std())

        def compiled(*arguments):
            with layer.register_forward_hook(spoil):
                return function(*arguments)

        return compiled

    monkeypatch.setattr(torch, "compile", compile_badly)
    project.train(*SETTINGS, "train.compile=true", "train.max_steps=1")
    assert "the compiled step gives a gradient for G that differs" in caplog.text


def test_a_step_that_does_not_compile_keeps_its_cuda_graphs(project, compiler, monkeypatch, caplog):
    monkeypatch.setattr("sifivits.training.trial.TRIAL_STEPS", 2)
    compiler(fail)
    with emulated_cuda_graphs() as graphs:
        project.train(*SETTINGS, "train.compile=true")
    assert "Training uses only CUDA graphs, because the compiled step fails" in caplog.text
    assert "plain step" not in caplog.text
    assert any(graph.replays > 2 for graph in graphs)


def test_compiled_functions_draw_no_random_numbers(project, monkeypatch):
    """A compiler may reorder the draws, and then a correct step would fail its trial."""
    unchanged = []

    def watching(function, **_):
        def watched(*arguments, **options):
            before, result = torch.get_rng_state(), function(*arguments, **options)
            unchanged.append(torch.equal(before, torch.get_rng_state()))
            return result

        return watched

    monkeypatch.setattr(torch, "compile", watching)
    train_step(*project.state_and_batch("train.compile=true"))
    assert unchanged == [True] * 3


def test_the_trials_include_a_discriminator_if_only_that_one_will_start(project, monkeypatch):
    used = []

    def step(state, batch):
        used.append((state.use_waveform_gan, state.use_duration_gan))
        return train_step(state, batch)

    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    monkeypatch.setattr("sifivits.training.trial.train_step", step)
    project.train(*SETTINGS, "train.compile=true", "schedule.duration_adversarial_start=100")
    assert set(used) == {(True, False)}


@pytest.mark.parametrize(
    ("capacity", "parts", "error"),
    [
        (3, 2, RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")),
        (1, 4, torch.OutOfMemoryError),
        (0, None, torch.OutOfMemoryError),
    ],
)
def test_a_batch_is_split_until_it_fits(
    project, compiler, monkeypatch, caplog, capacity, parts, error
):
    forward = Synthesizer.forward

    def limited(synthesizer, batch, *rest, **options):
        if synthesizer.training and len(batch.audio) > capacity:
            raise error
        return forward(synthesizer, batch, *rest, **options)

    compiler(lambda loss: loss)
    monkeypatch.setattr(Synthesizer, "forward", limited)
    settings = [*NO_RANDOMNESS, "train.compile=true", "train.batch_size=4"]
    if parts is None:
        with pytest.raises(UserError, match="ran out of memory"):
            project.train(*settings)
        return
    run = project.train(*settings)
    assert f"splits it into {parts} parts" in caplog.text
    explicit = [f"train.batch_size={4 // parts}", f"train.accumulation={parts}"]
    assert_same_set(run, project.train(*settings, *explicit, name="explicit"), 2)
    assert metrics_of(run)[-1]["skipped_steps"] == 0
