import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
from helpers import Project, assert_same_set, load, metrics_of, tree_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sifivits import Voice
from sifivits.cli import main
from sifivits.data_utils import synthetic


@pytest.fixture(scope="module")
def parent(tmp_path_factory, filelist):
    """One speaker without a name, and checkpoints at steps 2 and 4."""
    folder = shutil.copytree(filelist.parent, tmp_path_factory.mktemp("parent") / "ann")
    rows = [line.split("|") for line in filelist.read_text(encoding="utf-8").splitlines()]
    (folder / "metadata.csv").write_text("\n".join(f"{a}|{b}" for a, _, b in rows), "utf-8")
    project = Project(folder.parent / "logs", folder)
    return project.train("train.max_steps=4", "train.save_interval=2", "train.average_decay=0.9")


def branch(parent, root, *settings):
    source = ["--from", str(parent / "G_2.pth")]
    return main(["train", "-m", "new", *source, f"run.root={root}", *settings])


def test_an_unchanged_branch_equals_its_parents_continuation(parent, tmp_path, capsys):
    before, run = tree_of(parent), tmp_path / "new"
    assert branch(parent, tmp_path, "train.max_steps=3") == 0
    assert branch(parent, tmp_path, "train.max_steps=4") == 0  # the same command resumes it
    assert_same_set(run, parent, 4)
    averages = (load(folder, "G", 4)["average"] for folder in (run, parent))
    torch.testing.assert_close(*averages, rtol=0, atol=0)
    assert tree_of(parent) == before
    assert metrics_of(run)[:2] == metrics_of(parent)[:2]
    board = EventAccumulator(str(run)).Reload()
    assert [event.step for event in board.Scalars("loss/mel")] == [1, 2, 3, 4]
    assert (run / "corpus/val.csv").read_bytes() == (parent / "corpus/val.csv").read_bytes()
    first, second = map(json.loads, (run / "launches.jsonl").read_bytes().splitlines())
    assert (first["parent"], first["step"], second["step"]) == (str(parent / "G_2.pth"), 2, 3)
    assert load(run, "G", 4)["provenance"]["parent"] == "run/G_2.pth"
    assert main(["train", "-m", "run", "--from", str(parent / "G_2.pth")]) == 2
    assert "is not a branch of" in capsys.readouterr().err


def test_it_gains_a_speaker_symbols_and_another_discriminator(parent, tmp_path, caplog):
    ann = parent.parents[1] / "ann"
    other = shutil.copytree(ann, tmp_path / "abe")
    for path in other.glob("wavs/*"):
        wave, rate = soundfile.read(path)
        soundfile.write(path, wave[::-1], rate)
    listed = other / "metadata.csv"
    listed.write_text(listed.read_text("utf-8").replace("a", "b").replace("wbv", "wav"), "utf-8")
    settings = [f"data.train=[{ann}, {other}]", "discriminator.period.periods=[3, 5]"]
    assert branch(parent, tmp_path, *settings, "train.max_steps=3") == 0
    run = tmp_path / "new"
    old, new = (load(folder, "G", 2) for folder in (parent, run))
    assert new["speakers"] == ["ann", "abe"]
    assert new["symbols"] == [*old["symbols"], "b"]
    old_speech, new_speech = (Voice.load(x / "G_2.pth").say("ma so", seed=0) for x in (parent, run))
    assert (old_speech.audio == new_speech.audio).all()
    old_d, new_d = (load(folder, "D", 2)["model"] for folder in (parent, run))
    assert all(torch.equal(old_d[key], new_d[key]) for key in old_d)
    assert "D starts afresh in discriminators.period_5.layers.0" in caplog.text
    steps = {int(x["step"]) for x in load(run, "D", 3)["optimizer"]["state"].values()}
    assert steps == {1, 3}
    assert {"val_mel/ann", "val_mel/abe"} <= metrics_of(run)[-1].keys()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("vocoder.channels=32", "vocoder.channels: 16 -> 32"), ("train.max_steps=2", "Raise it")],
)
def test_what_a_branch_cannot_do(parent, tmp_path, capsys, setting, message):
    assert branch(parent, tmp_path, setting) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("new/*.pth"))


def test_another_corpus_is_not_trained_as_the_unnamed_speaker(parent, tmp_path, capsys):
    (other := tmp_path / "other").mkdir()
    for index in range(4):
        wave = synthetic.render("ma so", "low", np.random.default_rng(100 + index))
        soundfile.write(other / f"{index}.wav", wave, synthetic.SAMPLE_RATE)
        (other / f"{index}.txt").write_text("ma so", encoding="utf-8")
    assert branch(parent, tmp_path, f"data.train={other}") == 2
    assert "shares no recording" in capsys.readouterr().err


def test_a_branch_resumes_after_its_parent_has_pruned_the_step(parent, tmp_path, capsys):
    copy = shutil.copytree(parent, tmp_path / parent.name)
    assert branch(copy, tmp_path, "train.max_steps=3") == 0
    (copy / "G_2.pth").unlink()
    assert branch(copy, tmp_path, "train.max_steps=4") == 0
    assert metrics_of(tmp_path / "new")[-1]["step"] == 4
    assert branch(copy, tmp_path / "elsewhere") == 2
    assert "G_2.pth does not exist" in capsys.readouterr().err
