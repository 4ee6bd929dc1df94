"""Runs and takes that were stored before the text front end changed."""

import json
import shutil

import numpy as np
import pytest
from helpers import Project, assert_same_set, load

from sifivits import Prosody, UserError, Voice
from sifivits.cli import main
from sifivits.text.frontends import plain
from sifivits.text.version import frontend_version

USERS_OF_THE_VERSION = ("training.start", "data_utils.preprocess.cache", "inference.voice")


@pytest.fixture
def upgrade(monkeypatch):
    def install(reading_of_s):
        def characters(text):
            return plain.characters(text.replace("s", reading_of_s))

        monkeypatch.setitem(plain.CHAR_STYLES, "nfkc", characters)
        for module in USERS_OF_THE_VERSION:
            monkeypatch.setattr(f"sifivits.{module}.frontend_version", lambda: "newer")

    return install


@pytest.fixture
def own_project(tmp_path, filelist):
    corpus = shutil.copytree(filelist.parent, tmp_path / "corpus")
    return Project(tmp_path / "logs", corpus / filelist.name)


def version_of(run, step):
    return load(run, "G", step)["provenance"]["frontend_version"]


def test_a_resumed_run_equals_one_that_was_never_upgraded(project, upgrade):
    run = project.train()
    unbroken = shutil.copytree(run, run.with_name("unbroken"))
    project.train("train.max_steps=4", name="unbroken")
    upgrade("z")
    assert main(["prepare", "-m", run.name, f"run.root={run.parent}"]) == 0
    for step in (3, 4):  # the second launch finds a manifest with the new readings
        project.train(f"train.max_steps={step}")
    assert_same_set(run, unbroken, 4)
    assert version_of(run, 4) == frontend_version()


def test_a_run_takes_a_version_that_reads_its_clips_as_before(project, upgrade):
    run = project.train()
    upgrade("s")
    (run / "corpus/manifest.jsonl").unlink()
    assert version_of(project.train("train.max_steps=3"), 3) == "newer"


def test_the_readings_are_found_in_a_manifest_of_version_1(project, upgrade, caplog):
    path = project.train() / "corpus/manifest.jsonl"
    records = [json.loads(line)[1] for line in path.read_bytes().splitlines()[1:]]
    sentences = [x[0][0]["sentence"] for x in records if isinstance(x[0], list)]
    for sentence in sentences:
        listed = [f"{tone} {start} {end} {x}" for x, tone, (start, end) in sentence["phonemes"]]
        sentence |= {"phonemes": listed, "entry": "a.npz"}
    path.write_text("\n".join(map(json.dumps, [{"settings": "0"}, *sentences])), "utf-8")
    upgrade("z")
    project.train("train.max_steps=3")
    assert "keeps its earlier readings" in caplog.text
    assert "clips have changed" not in caplog.text


@pytest.mark.parametrize("change", ["manifest", "transcripts", "dictionary"])
def test_a_run_that_would_mix_two_versions_needs_a_branch(own_project, upgrade, change):
    run, path, settings = own_project.train(), own_project.filelist, ["train.max_steps=3"]
    upgrade("t")
    if change == "manifest":
        (run / "corpus/manifest.jsonl").unlink()
    elif change == "transcripts":
        path.write_text(path.read_text("utf-8").replace("\n", " so\n", 5), "utf-8")
    else:
        (words := path.with_name("words.txt")).write_text("hello|ma", "utf-8")
        settings.append(f"data.dictionary={words}")
    with pytest.raises(UserError, match=r"never mixes two versions.*-m NEW --from"):
        own_project.train(*settings)
    source = ["--from", str(run / "G_2.pth"), f"run.root={run.parent}"]
    assert main(["train", "-m", "new", *source, *settings]) == 0
    assert version_of(run.with_name("new"), 3) == "newer"


def test_a_take_keeps_its_symbols_its_breaks_and_its_words(perturbed, upgrade, tmp_path, caplog):
    text = 'ma so. <prosody volume="-6dB">su ti</prosody> <break time="1s"/> lu so'
    take = Voice.load(perturbed).say(text, noise=0).prosody
    take.save(path := tmp_path / "take.json")
    before = Voice.load(perturbed).say(Prosody.load(path), noise=0)
    upgrade("tl")
    after = Voice.load(perturbed).say(Prosody.load(path), noise=0)
    assert "The saved symbols are spoken" in caplog.text
    np.testing.assert_array_equal(after, before)
    assert after.words == before.words
    assert after.prosody.frontend_version == take.frontend_version
