"""The validation split is stable, is written down, and is never trained on."""

import shutil

import pytest
from helpers import Project

from sifivits.cli import main
from sifivits.data_utils import synthetic
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.preprocess.prepare import prepare


@pytest.fixture
def own(tmp_path, filelist):
    folder = shutil.copytree(filelist.parent, tmp_path / "corpus")
    return Project(tmp_path / "logs", folder / filelist.name)


def split_of(run):
    lists = (read_filelist(run / "corpus" / name) for name in ("train.csv", "val.csv"))
    return [{row.path for row in filelist.rows} for filelist in lists]


def test_it_survives_another_seed_more_clips_and_fine_tuning(own):
    train, val = split_of(run := own.train())
    assert (len(train), len(val)) == (11, 1)
    assert split_of(own.train("train.seed=7", name="seeded")) == [train, val]
    synthetic.write_corpus(own.filelist.parent, clips=40)
    _, tuned_val = split_of(own.train(f"finetune.base={run}", name="tuned"))
    assert val < tuned_val
    assert not tuned_val & train
    assert split_of(own.train("train.max_steps=3"))[1] == val


def test_conflicting_rows_are_skipped_and_validation_audio_is_not_trained_on(own, tmp_path):
    lines = own.filelist.read_text(encoding="utf-8").splitlines()
    own.filelist.write_text("\n".join([*lines, "wavs/000.wav|high|ma"]), encoding="utf-8")
    (val := own.filelist.with_name("val.txt")).write_text(lines[1], encoding="utf-8")
    corpus = prepare(own.config(f"data.val={val}"))
    assert [skip.row.line for skip in corpus.skipped] == [1, 13]
    assert [clip.row.line for clip in corpus.train] == list(range(3, 13))


def test_numbered_speakers_keep_their_numbers_and_stay_apart(own, tmp_path):
    rows = [line.split("|") for line in own.filelist.read_text(encoding="utf-8").splitlines()]
    numbered = [f"{path}|{n % 11}|{text}" for n, (path, _, text) in enumerate(rows)]
    own.filelist.write_text("\n".join(numbered), encoding="utf-8")
    assert prepare(own.config("data.format=vits")).speakers == list(map(str, range(11)))

    other = shutil.copytree(own.filelist.parent, tmp_path / "other") / own.filelist.name
    own.filelist.write_text("\n".join(numbered[:2]), encoding="utf-8")
    other.write_text("\n".join(numbered[11:] + numbered[2:3]).replace("|2|", "|0|"), "utf-8")
    both = prepare(own.config(f"data.train=[{own.filelist}, {other}]", "data.format=vits"))
    assert both.speakers == ["1", "corpus/0", "other/0"]
    named = prepare(own.config(f"data.train=[{{path: {other}, speaker: 0011, format: vits}}]"))
    assert named.speakers == ["0011"]


def test_validation_stays_unseen_without_cleaning_and_after_an_export(own, tmp_path):
    lines = own.filelist.read_text(encoding="utf-8").splitlines()
    (val := own.filelist.with_name("val.txt")).write_text("\n".join(lines[:2]), encoding="utf-8")
    train, held_out = split_of(run := own.train(f"data.val={val}", "data.clean=false"))
    assert (len(train), len(held_out), train & held_out) == (10, 2, set())

    assert main(["export", str(run), "-o", str(tmp_path / "voice.pth")]) == 0
    val.write_text("\n".join(lines[1:4]), encoding="utf-8")
    settings = [f"data.val={val}", f"finetune.base={tmp_path / 'voice.pth'}"]
    _, tuned = split_of(own.train(*settings, name="tuned"))
    assert len(tuned) == 1
    assert tuned < held_out
    assert split_of(own.train(*settings, "train.max_steps=3", name="tuned"))[1] == tuned
