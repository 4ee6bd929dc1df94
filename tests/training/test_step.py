import copy

import pytest
import torch
from helpers import perturb_weights
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from sifivits.batch import Pitch, Transcripts, map_tensors
from sifivits.commons import Noise
from sifivits.data_utils.sampler import TrainProgress
from sifivits.modules import monotonic_alignment
from sifivits.modules.monotonic_alignment import MASOptions
from sifivits.training import step
from sifivits.training.accumulation import MicroBatch
from sifivits.training.optim.schedules import learning_rate
from sifivits.training.step import train_step

VOCODING = {"speakers", "posterior_encoder", "vocoder"}
OPTIMIZERS = pytest.mark.parametrize(
    "muon", [f"optimizer.muon_learning_rate={x}" for x in ("null", 0.01)]
)
REACH = {
    "mel": VOCODING,
    "residual": VOCODING,
    "adversarial": VOCODING,
    "feature_matching": VOCODING,
    "latent_mel": {"speakers", "posterior_encoder", "latent_to_mel"},
    "kl": {"speakers", "posterior_encoder", "flow", "text_encoder"},
    "latent_sampler": {"speakers", "text_encoder", "latent_sampler"},
    "duration": {"duration_predictor"},
    "duration_adversarial": {"duration_predictor"},
    "pitch": {"pitch_predictor"},
    "voicing": {"pitch_predictor"},
    "intonation": {"intonation"},
}


def perturbed_state_and_batch(project, *overrides):
    state, batch = project.state_and_batch("train.segment_frames=8", *overrides)
    for trainable in state.trainables.values():
        perturb_weights(trainable.network)
    return state, batch


def all_losses(state, batch):
    """Without noise, and without changing a weight."""
    state.backward, state.optimizer_step = lambda loss: None, lambda trainable: torch.zeros(())
    output, whole = state.synthesizer.network(batch, Noise(0)), MicroBatch(batch)
    return {
        **step.update_duration_discriminator(state, whole, output),
        **step.update_waveform_discriminator(state, whole, output),
        **step.update_synthesizer(state, whole, output),
    }


def synthesizer_losses(state, batch, output):
    gan_losses, _ = state.waveform_adversarial_losses(real=batch.segment.audio, fake=output.audio)
    of_durations = {"duration_adversarial": state.duration_adversarial_loss(output.alignment)}
    return output.losses | gan_losses | of_durations


def weights_of(state):
    return {
        name: copy.deepcopy(each.network.state_dict()) for name, each in state.trainables.items()
    }


def moved(before, after):
    return {
        name
        for name in before
        if any(not torch.equal(before[name][key], after[name][key]) for key in before[name])
    }


def test_each_loss_reaches_its_own_parameters_and_no_others(project):
    state, batch = perturbed_state_and_batch(project)
    synthesizer = state.synthesizer.network
    named = synthesizer_losses(state, batch, synthesizer(batch, Noise()))
    assert named.keys() == REACH.keys()
    for name, loss in named.items():
        synthesizer.zero_grad()
        loss.backward(retain_graph=True)
        reached = {
            key.split(".")[1]
            for key, parameter in synthesizer.named_parameters()
            if parameter.grad is not None and parameter.grad.any()
        }
        assert reached == REACH[name], name


def test_the_synthesizers_update_leaves_the_discriminators_alone(project):
    state, batch = project.state_and_batch()
    step.update_synthesizer(state, MicroBatch(batch), state.synthesizer.network(batch, Noise()))
    for discriminator in (state.waveform_discriminator, state.duration_discriminator):
        assert all(parameter.grad is None for parameter in discriminator.parameters)


def test_discriminator_updates_leave_the_synthesizer_alone(project):
    state, batch = perturbed_state_and_batch(project)
    output = state.synthesizer.network(batch, Noise())
    step.update_duration_discriminator(state, MicroBatch(batch), output)
    step.update_waveform_discriminator(state, MicroBatch(batch), output)
    assert all(parameter.grad is None for parameter in state.synthesizer.parameters)


def test_discriminators_learn_that_recordings_and_aligned_durations_are_real(project):
    state, batch = project.state_and_batch(
        "optimizer.learning_rate=0.01",
        "discriminator.spectral.channels=8",
        "discriminator.spectral.max_channels=8",
        "discriminator.period.channels=16",
        "discriminator.period.max_channels=16",
    )
    with torch.no_grad():
        output = state.synthesizer.network(batch, Noise())
    for _ in range(120):
        step.update_duration_discriminator(state, MicroBatch(batch), output)
        step.update_waveform_discriminator(state, MicroBatch(batch), output)
    text, discriminator = output.alignment, state.duration_discriminator.network.eval()
    aligned, predicted = (
        discriminator(text=text.hidden, log_durations=values, mask=text.mask).sum()
        / text.mask.sum()
        for values in (text.durations[:, None].clamp(min=1).log(), text.predicted_log_durations)
    )
    assert aligned > predicted + 0.05
    real, fake = map(state.waveform_discriminator.network, (batch.segment.audio, output.audio))
    assert all(real[name].score.mean() > fake[name].score.mean() + 0.05 for name in real)


@pytest.mark.parametrize("overrides", [[], ["loss.residual=0", "loss.latent_mel=0", "loss.kl=0"]])
def test_every_parameter_gets_a_gradient(project, overrides):
    state, batch = project.state_and_batch(*overrides)
    before = weights_of(state)
    train_step(state, batch)
    assert all(p.grad is not None for each in state.trainables.values() for p in each.parameters)
    assert moved(before, weights_of(state)) == {"G", "D", "DUR"}


def test_each_discriminator_joins_at_its_own_step(project):
    starts = ["schedule.waveform_adversarial_start=1", "schedule.duration_adversarial_start=2"]
    state, batch = project.state_and_batch(*starts)
    for index, learning in enumerate([{"G"}, {"G", "D"}, {"G", "D", "DUR"}]):
        state.progress, before = TrainProgress(index), weights_of(state)
        metrics = train_step(state, batch)
        assert moved(before, weights_of(state)) == learning
        assert ("loss/adversarial" in metrics) == ("D" in learning)
        assert ("loss/duration_adversarial" in metrics) == ("DUR" in learning)


def test_shifted_targets_are_never_shown_as_real(project):
    state, batch = project.state_and_batch("shifted_targets.share=1")
    seen = []
    state.waveform_discriminator.network.register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    train_step(state, batch)
    assert torch.equal(seen[0][:3], batch.segment.recorded)
    assert not torch.equal(seen[0][:3], batch.segment.audio)


def test_repeating_the_batch_changes_no_loss(project):
    state, batch = perturbed_state_and_batch(project)
    twice = map_tensors(batch, lambda rows: torch.cat([rows, rows]))
    torch.testing.assert_close(all_losses(state, twice), all_losses(state, batch))


@pytest.mark.parametrize("posterior", ["linear", "mel"])
def test_padding_changes_no_loss_whatever_it_holds(project, posterior):
    state, batch = perturbed_state_and_batch(project, f"model.posterior.input={posterior}")
    longest = batch.frame_lengths.argmax()
    frames, (text, lengths) = int(batch.frame_lengths[longest]), batch.transcripts
    symbols = text.symbols[:, : lengths.max()]
    tight = batch._replace(
        transcripts=Transcripts(text._replace(symbols=symbols), lengths),
        audio=batch.audio[:, : frames * 256],
        pitch=Pitch(*(part[:, :frames] for part in batch.pitch)),
    )
    padded = tight._replace(
        transcripts=Transcripts(text._replace(symbols=F.pad(symbols, (0, 5), value=7)), lengths),
        audio=F.pad(tight.audio, (0, 9 * 256), value=0.5),
        pitch=Pitch(
            F.pad(tight.pitch.hz, (0, 9), value=333), F.pad(tight.pitch.voiced, (0, 9), value=1)
        ),
    )
    torch.testing.assert_close(all_losses(state, padded), all_losses(state, tight))


@pytest.mark.parametrize("factor", [0, 3])
def test_a_weight_scales_the_gradient_of_its_loss(project, factor):
    def gradient(weight):
        state, batch = perturbed_state_and_batch(project, f"loss.latent_sampler={weight}")
        train_step(state, batch)
        return state.synthesizer.network.text_side.latent_sampler.output.weight.grad

    unit = gradient(1)
    assert unit.any()
    torch.testing.assert_close(gradient(factor), factor * unit)


def test_duration_discriminator_cannot_change_the_speaking_rate(project):
    state, batch = perturbed_state_and_batch(project)
    synthesizer = state.synthesizer.network
    named = synthesizer_losses(state, batch, synthesizer(batch, Noise()))
    named["duration_adversarial"].backward()
    output = synthesizer.text_side.duration_predictor.output  # its bias scales every duration alike
    assert output.bias.grad.abs() < 1e-4 * output.weight.grad.norm()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@OPTIMIZERS
def test_step_reads_no_value_back(project, precision, muon, monkeypatch):
    monkeypatch.setattr(monotonic_alignment, "search", monotonic_alignment.search_on_device)
    reads = []

    class WatchCopies(TorchFunctionMode):
        """On a CPU these reach no operator."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("tolist", "numpy", "cpu", "__array__"):
                reads.append(function)
            return function(*args, **(kwargs or {}))

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}:
                reads.append(operator)
            return operator(*args, **(kwargs or {}))

    state, batch = project.state_and_batch(
        f"train.precision={precision}", "optimizer.clip_norm=1", "optimizer.clip_value=1", muon
    )
    with Watch(), WatchCopies():
        metrics = train_step(state, batch)
        assert reads == []
        float(metrics["loss/mel"])
        metrics["loss/mel"].tolist()
    assert len(reads) == 2  # so both watches do see reads


def test_losses_and_gradients_need_no_values_and_no_cpu_tensor(project):
    """The meta device holds no data and refuses CPU tensors, as a stand-in for a GPU."""
    state, batch = project.state_and_batch()
    for trainable in state.trainables.values():
        trainable.network.to("meta")
    batch = batch.to(torch.device("meta"))
    output = state.synthesizer.network(batch, Noise(), MASOptions(noise=0.01, guide=1))
    named = synthesizer_losses(state, batch, output)
    sum(named.values()).backward()
    assert all(p.grad.is_meta for p in state.synthesizer.network.parameters())


def test_bf16_step_is_close_to_fp32_and_keeps_float32_weights(project):
    plain, batch = project.state_and_batch()
    half, _ = project.state_and_batch("train.precision=bf16")
    seen = []
    half.synthesizer.network.autoencoder.vocoder.input.register_forward_hook(
        lambda *call: seen.append(call[2])
    )
    before = weights_of(half)
    expected, metrics = train_step(plain, batch), train_step(half, batch)
    assert seen[0].dtype == torch.bfloat16
    for name in metrics:
        if name.startswith("loss/"):
            torch.testing.assert_close(metrics[name], expected[name], rtol=0.1, atol=0.02, msg=name)
    assert moved(before, weights_of(half)) == {"G", "D", "DUR"}
    assert all(p.dtype == torch.float32 and p.isfinite().all() for p in half.synthesizer.parameters)


@pytest.mark.parametrize("overflowing", [{"G"}, {"D"}, {"G", "D", "DUR"}])
@OPTIMIZERS
def test_fp16_overflow_skips_those_updates_and_halves_the_scale_once(project, overflowing, muon):
    state, batch = project.state_and_batch("train.precision=fp16", "optimizer.clip_norm=1", muon)
    state.scaler = torch.amp.GradScaler("cpu", init_scale=1.0)
    train_step(state, batch)
    before = weights_of(state)
    hooks = [
        state.trainables[name].parameters[-1].register_hook(lambda gradient: gradient + torch.inf)
        for name in overflowing
    ]
    train_step(state, batch)
    assert moved(before, weights_of(state)) == {"G", "D", "DUR"} - overflowing
    assert state.scaler.get_scale() == 0.5
    for name, trainable in state.trainables.items():
        moments = trainable.optimizer.state[trainable.parameters[-1]]
        assert moments["step"] == (1 if name in overflowing else 2)
        assert moments["exp_avg_sq"].isfinite().all()

    for hook in hooks:
        hook.remove()
    before = weights_of(state)
    train_step(state, batch)
    assert moved(before, weights_of(state)) == {"G", "D", "DUR"}
    assert state.scaler.get_scale() == 0.5


def test_gradient_norms_are_unscaled(project):
    plain, batch = project.state_and_batch()
    scaled, _ = project.state_and_batch()
    scaled.scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
    torch.testing.assert_close(train_step(scaled, batch), train_step(plain, batch))


@pytest.mark.parametrize(("key", "order"), [("clip_norm", 2), ("clip_value", torch.inf)])
def test_clipping_acts(project, key, order):
    state, batch = project.state_and_batch(f"optimizer.{key}=1e-3")
    metrics = train_step(state, batch)
    for name, trainable in state.trainables.items():
        gradient = torch.cat([parameter.grad.flatten() for parameter in trainable.parameters])
        assert float(gradient.norm(order)) == pytest.approx(1e-3, rel=1e-3)
        assert metrics[f"grad_norm/{name}"] > 0.01


def test_weight_decay_and_learning_rate_act(project):
    rates = ["optimizer.learning_rate=0.02", "optimizer.muon_learning_rate=null"]
    state, _ = project.state_and_batch(
        "optimizer.weight_decay=10", "schedule.warmup_steps=2", *rates
    )
    table = state.synthesizer.network.embeddings.speakers.weight
    before = table.detach().clone()
    state.backward(0 * table.sum())
    state.optimizer_step(state.synthesizer)
    torch.testing.assert_close(table.detach(), 0.9 * before)  # half-way through the warm-up


def test_schedules(project):
    settings = ["optimizer.learning_rate=1", "schedule.warmup_steps=2"]
    config = project.config(*settings, "schedule.epoch_decay=0.9")
    rates = [learning_rate(config, TrainProgress(*at)) for at in [(0, 0), (1, 0), (9, 2)]]
    assert rates == pytest.approx([0.5, 1, 0.81])
    cosine = ["schedule.name=cosine", "schedule.floor=0.01", "schedule.steps=100"]
    config = project.config(*settings, *cosine)
    rates = [learning_rate(config, TrainProgress(step)) for step in (50, 100, 999)]
    assert rates == pytest.approx([0.505, 0.01, 0.01])
