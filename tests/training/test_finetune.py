"""Starting a run from another run, or from an imported voice."""

import pickle
import shutil
import signal
from typing import get_args
from unittest.mock import Mock

import pytest
import torch
from helpers import assert_same_set, checkpoint_names, config_of, load, set_of

from sifivits import UserError, Voice
from sifivits.checkpoint.files import saved_steps
from sifivits.cli import main
from sifivits.config.schema import Part
from sifivits.training import loop
from sifivits.training.distributed import DistContext
from sifivits.training.finetune.fit_posterior import _loss
from sifivits.training.run_config import load_launch_config
from sifivits.training.setup import set_up_run

CPU = DistContext(torch.device("cpu"))
BRIEF = ["train.max_steps=2", "train.eval_samples=0", "train.batch_size=2", "train.processes=1"]


def changed_parts(before, after):
    return {key.split(".")[1] for key in after if not torch.equal(before[key], after[key])}


def run_recipe(project, base, *overrides, name="run"):
    settings = [*project.settings, f"finetune.base={base}", *BRIEF, *overrides]
    return main(["train", "-c", "finetune", "-m", name, *settings])


def test_finetuning_matches_symbols_and_speakers_by_name(
    project, trained, filelist, tmp_path, caplog
):
    other = tmp_path / "other.txt"
    rows = [f"{filelist.parent}/wavs/000|{speaker}|ba mo\n" for speaker in ("low", "new")]
    other.write_text("".join(rows * 2), encoding="utf-8")
    settings = [f"finetune.base={trained}", f"data.train={other}"]
    parts = [part for part in get_args(Part) if part != "pitch_predictor"]
    setup = project.setup(*settings, "model.pitch_predictor.channels=6", f"finetune.parts={parts}")
    state, base = loop.starting_state(setup, CPU), load(trained, "G", 2)
    ours, theirs = state.synthesizer.network.state_dict(), base["model"]

    assert set(setup.voice.symbols) == {*base["symbols"], "b"}
    table = "text_to_latent.text_encoder.embedding.weight"
    for row, symbol in enumerate(base["symbols"]):
        assert torch.equal(ours[table][setup.voice.symbols.index(symbol)], theirs[table][row])
    assert torch.equal(
        ours["embeddings.speakers.weight"][0], theirs["embeddings.speakers.weight"][1]
    )
    assert all(
        torch.equal(ours[key], theirs[key])
        for key in ours
        if key.startswith("autoencoder.vocoder.")
    )
    for network in ("D", "DUR"):
        loaded = state.trainables[network].network.state_dict()
        torch.testing.assert_close(loaded, load(trained, network, 2)["model"], rtol=0, atol=0)
    assert state.progress.step == 0
    assert "G starts from random weights in: text_to_latent.pitch_predictor, " in caplog.text
    assert "DUR starts from random weights in: no layer" in caplog.text
    assert "The corpus has new speakers: 'new'" in caplog.text


def test_finetuned_run_resumes_without_its_base(project, trained, tmp_path, caplog):
    base = shutil.copy(trained / "G_2.pth", tmp_path / "G_voice.pth")
    settings = [f"finetune.base={base}", f"finetune.discriminator={trained}/D_2.pth"]
    project.train(*settings, "train.max_steps=1")
    assert f"D loaded from {trained}" in caplog.text
    assert "DUR starts from random weights, because" in caplog.text
    moved = project.train(f"finetune.base={tmp_path}/moved/G_voice.pth", "train.max_steps=2")
    assert checkpoint_names(moved) == set_of(1, 2)
    with pytest.raises(UserError, match=r"finetune\.base would do nothing"):
        project.train(f"finetune.base={trained}")


def test_a_run_that_was_fine_tuned_on_windows_resumes_elsewhere(project, trained):
    base = str(trained / "G_2.pth")
    run = project.train(f"finetune.base={base}", "train.max_steps=1")
    for path in (run / "config.yaml", run / "given.json"):
        moved = "C:\\voices\\G_2.pth"
        moved = moved.replace("\\", "\\\\") if path.suffix == ".json" else moved
        path.write_text(path.read_text("utf-8").replace(base, moved), "utf-8")
    project.train("train.max_steps=2")
    assert load(run, "G", 2)["config"]["finetune"]["base"] == "G_2.pth"


def test_finetuning_from_the_wrong_file_is_refused(project, trained):
    with pytest.raises(UserError, match="is a discriminator"):
        project.train(f"finetune.base={trained}/D_2.pth")
    with pytest.raises(UserError, match="none of its weights fit D"):
        project.train(f"finetune.base={trained}", f"finetune.discriminator={trained}/DUR_2.pth")


def test_three_lines_take_the_sizes_of_any_base_and_resume_without_it(project, trained, tmp_path):
    base, config = shutil.copytree(trained, tmp_path / "base"), tmp_path / "mine.yaml"
    config.write_text(
        f"base: finetune\nfinetune: {{base: base}}\ndata: {{train: {project.filelist}}}\n",
        encoding="utf-8",
    )
    command = ["train", "-c", str(config), f"run.root={project.root}", *BRIEF, "audio.f0_max=700"]
    assert main([*command, "train.max_steps=1"]) == 0
    shutil.rmtree(base)
    assert main(command) == 0
    ours, theirs = (load(run, "G", 2)["config"] for run in (project.root / "mine", trained))
    assert all(ours[name] == theirs[name] for name in ("excitation", "vocoder", "discriminator"))
    assert ours["model"] == theirs["model"]
    assert ours["audio"] == theirs["audio"] | {"f0_max": 700}


def test_a_launch_reads_its_base_once_and_sends_no_weights_to_the_ranks(
    project, trained, monkeypatch
):
    monkeypatch.setattr(torch, "load", load_spy := Mock(wraps=torch.load))
    settings = [*project.settings, f"finetune.base={trained}", *BRIEF]
    setup = set_up_run(load_launch_config("finetune", settings, "run"))
    loop.starting_state(setup, CPU)
    names = sorted(call.args[0].name for call in load_spy.call_args_list)
    assert names == ["DUR_2.pth", "D_2.pth", "G_2.pth"]
    assert len(sent := pickle.dumps(setup.base)) < 2000
    assert pickle.loads(sent).checkpoint.voice == setup.base.checkpoint.voice


def test_just_the_vocoder_is_loaded(project, trained):
    setup = project.setup(f"finetune.base={trained}", "finetune.parts=[vocoder]")
    ours = loop.starting_state(setup, CPU).synthesizer.network.state_dict()
    changed = changed_parts(load(trained, "G", 2)["model"], ours)
    assert {key.split(".")[1] for key in ours} - changed == {"vocoder"}


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["optimizer.muon_learning_rate=null"],
        pytest.param(["train.processes=2"], marks=pytest.mark.slow),
    ],
)
def test_frozen_parts_stay_and_gentle_ones_move_slowly(project, trained, more):
    run = project.train(
        f"finetune.base={trained}",
        "finetune.freeze=[vocoder, text_encoder]",
        "optimizer.gentle_parts=[flow]",
        "optimizer.gentle_learning_rate=1e-5",
        "optimizer.learning_rate=3e-3",
        *more,
    )
    before, after = (load(each, "G", 2)["model"] for each in (trained, run))
    still = {key.split(".")[1] for key in after} - changed_parts(before, after)
    assert still == {"vocoder", "text_encoder"}
    moves = {key: (after[key] - before[key]).abs().max() for key in after}
    assert 1e-5 < max(moves[key] for key in moves if key.startswith("text_to_latent.flow.")) < 3e-5
    assert moves["autoencoder.posterior_encoder.input.weight"] > 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["finetune.parts=[flow]", "finetune.freeze=[vocoder]"], "would stay random"),
        (["vocoder.channels=32"], "do not fit autoencoder.vocoder.input"),
        (["finetune.freeze=[decoder]"], "should be 'speakers'"),
        (["finetune.posterior_steps=5"], "posterior_steps does nothing"),
        (["finetune.freeze=[text_encoder]", "data.frontend=espeak"], "has new symbols"),
    ],
)
def test_settings_that_a_base_cannot_honour(project, trained, settings, message):
    with pytest.raises(UserError, match=message):
        project.train(f"finetune.base={trained}", *settings)


def test_the_recipe_needs_a_base():
    with pytest.raises(UserError, match=r"finetune\.base is not set"):
        config_of("finetune", "finetune.base=null")


@pytest.mark.usefixtures("_brief_import")
def test_a_piper_base_stopped_in_its_first_phase_equals_an_unbroken_run(
    project, piper_model, monkeypatch, caplog
):
    base, steps = f"piper:{piper_model}", "finetune.posterior_steps=6"
    assert run_recipe(project, base, steps, name="whole") == 0
    loss, calls = _loss, []

    def interrupting(*arguments):
        calls.append(None)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return loss(*arguments)

    monkeypatch.setattr("sifivits.training.finetune.fit_posterior._loss", interrupting)
    assert run_recipe(project, base, steps) == 0
    assert not saved_steps(project.root / "run")
    caplog.clear()
    assert run_recipe(project, base, steps) == 0
    assert "from step 3 of 6" in caplog.text
    assert "Importing" not in caplog.text
    assert len(calls) == 6
    assert_same_set(project.root / "run", project.root / "whole", 2)

    voice = Voice.load(project.root / "run")
    assert voice.speakers == ("high", "low")
    assert voice.say("quiz", pitch=3).seconds > 0  # letters that only the base has


@pytest.mark.usefixtures("_brief_import")
def test_the_first_phase_learns_the_latent_and_counts_towards_the_time_limit(
    project, piper_model, capsys, caplog
):
    for setting, message in [
        ("finetune.freeze=[vocoder]", "must first learn to follow pitch"),
        ("finetune.freeze=[posterior_encoder]", "must first be learnt"),
        ("audio.sample_rate=22050", "latent does not fit"),
    ]:
        assert run_recipe(project, piper_model, setting) == 2
        assert message in capsys.readouterr().err
    assert run_recipe(project, piper_model, "finetune.parts=[text_encoder]", name="text") == 0
    assert "Fitting one" not in caplog.text
    assert run_recipe(project, piper_model, "train.max_minutes=1e-6") == 0
    assert "Stopped while fitting the posterior" in caplog.text
    assert (
        "G starts from random weights in: autoencoder.posterior_encoder, "
        "autoencoder.latent_to_mel, autoencoder.vocoder." in caplog.text
    )

    parts = "finetune.parts=[text_encoder, flow, vocoder]"
    assert run_recipe(project, piper_model, parts, "finetune.posterior_steps=1", name="kept") == 0
    small, kept = (load(project.root / n, "G", 2)["config"]["vocoder"] for n in ("text", "kept"))
    assert small["filter_kernel_sizes"] == [5] != kept["filter_kernel_sizes"]
    assert "text_to_latent.text_encoder, text_to_latent.flow, autoencoder.vocoder." in caplog.text

    losses = []
    for steps in (2, 40):
        caplog.clear()
        assert run_recipe(project, piper_model, f"finetune.posterior_steps={steps}") == 0
        losses.append(float(caplog.text.split(f"{steps}/{steps}  loss ")[1].split()[0]))
        for path in (project.root / "run").glob("*.pth"):
            path.unlink()
    assert "is fitted again" in caplog.text
    assert losses[1] < losses[0] - 0.5
