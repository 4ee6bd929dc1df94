import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from helpers import config_of, shared_path
from tiny_vits import piper_description, write_json

from sifivits.cli import main
from sifivits.config.loading import load_config
from sifivits.curation.init_config import CorpusStats, advise
from sifivits.curation.letters import longest_gap
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.preprocess.prepare import prepare


def test_a_skipped_word_is_a_gap_and_a_misheard_one_is_not():
    written = "wewalkedslowlytotheharbour"
    assert longest_gap(written, "wewalkedtotheharbour") == 6
    assert longest_gap(written, "wewokedsloalytotheharber") < 3


def test_init_takes_the_audio_folder_that_its_message_advises(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("lists", "far"):
        Path(name).mkdir()
    soundfile.write("far/a.wav", np.random.default_rng(0).normal(0, 0.1, 16000), 16000)
    Path("lists/a.csv").write_text("a.wav|Hello there.", encoding="utf-8")
    command = ["init", "lists/a.csv", "-o", "a.yaml", "--language", "en"]
    assert main(command) == 2
    assert "set data.audio_dir" in capsys.readouterr().err
    assert main([*command, "data.audio_dir=far"]) == 0
    assert load_config("a.yaml").data.audio_dir == str(tmp_path / "far")


def test_init_names_the_rows_that_it_cannot_read(tmp_path, capsys):
    files = {"text": "a Hello there.", "wav.scp": "long long.wav", "segments": "a long 0 1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert main(["init", str(tmp_path), "-o", f"{tmp_path}/a.yaml"]) == 2
    assert "is a part of a longer file" in capsys.readouterr().err


@pytest.mark.network
def test_check_finds_planted_faults_and_its_list_excludes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, lines = read_filelist(shared_path("data/arctic_slt/val.csv")).rows[5:15], []
    for index, row in enumerate(rows):
        wave, rate = soundfile.read(find_audio(row.path, row.filelist))
        noise = np.random.default_rng(0).normal(0, wave.std() / 8, len(wave))
        narrow = soxr.resample(soxr.resample(wave, rate, 8000), 8000, rate)
        soundfile.write(f"{index}.wav", {1: wave + noise, 2: narrow}.get(index, wave), rate)
        lines.append(
            f"{index}.wav|{'<b>Something quite different was said.' if index == 3 else row.text}"
        )
    Path("list.csv").write_text("\n".join(lines), encoding="utf-8")
    assert main(["init", "list.csv", "-o", "a.yaml"]) == 0
    assert "base: finetune" in Path("a.yaml").read_text(encoding="utf-8")
    assert main(["init", "list.csv", "-o", "a.yaml"]) == 2

    corpus = ["-c", "cpu", "data.train=list.csv", "audio.sample_rate=16000"]
    assert main(["check", *corpus, "--json", "a.json", "--html", "a.html", "-o", "bad.txt"]) == 0
    suspects = json.loads(Path("a.json").read_bytes())["suspects"]
    found = [(suspect["line"], suspect["kind"]) for suspect in suspects]
    assert found == [(4, "transcript"), (2, "noise"), (3, "bandwidth")]
    page = Path("a.html").read_text(encoding="utf-8")
    assert (page.count("<audio"), "&lt;b&gt;Something" in page) == (3, True)
    for name in ("bad.txt", "a.json"):
        assert main(["prepare", *corpus, f"data.exclude={name}", "--json", "kept.json"]) == 0
        assert json.loads(Path("kept.json").read_bytes())["kept"] == 7

    # A later list keeps the earlier entries, and does not remove a file that is listed twice.
    Path("list.csv").write_text("\n".join([*lines, lines[0]]), encoding="utf-8")
    again = ["data.exclude=bad.txt", "--recogniser", "none", "-o", "lists/more.txt"]
    assert main(["check", *corpus, *again]) == 0
    entries = Path("lists/more.txt").read_text(encoding="utf-8").splitlines()[1:]
    assert [entry.partition("|")[0] for entry in entries] == ["../3.wav", "../1.wav", "../2.wav"]


@pytest.mark.parametrize(
    ("found", "budget", "gpus", "rate", "length"),
    [
        (CorpusStats(800, 60, 7900, "espeak", "no"), None, 0, 16000, "3,600 steps (36 epochs)"),
        (CorpusStats(800, 60, 20000, "espeak", "nl"), 11, 0, 22050, "about 11 minutes"),
        (CorpusStats(6400, 600, 20000, "chars", "th"), None, 1, 44100, "50,000 steps (250 epochs)"),
        (
            CorpusStats(6400, 600, 11000, "espeak", "de"),
            None,
            4,
            22050,
            "12,500 steps",
        ),
    ],
)
def test_the_advice_is_a_valid_config(found, budget, gpus, rate, length, hub, tmp_path):
    advice = advise(Path("my #1: corpus"), found, budget, gpus=gpus)
    (tmp_path / "a.yaml").write_text(advice.config, encoding="utf-8")
    config = config_of(tmp_path / "a.yaml")
    assert (config.audio.sample_rate, config.train.budget_minutes) == (rate, budget)
    assert length in advice.time
    assert (config.data.language, Path(config.data.train).name) == (found.language, "my #1: corpus")


@pytest.mark.parametrize("doubtful", ["", "wavs/003.wav|a word seems to be missing: ma\n"])
def test_the_advice_leaves_out_the_doubtful_clips(filelist, tmp_path, doubtful):
    corpus = shutil.copytree(filelist.parent, tmp_path / "corpus")
    (corpus / "doubtful.txt").write_text(doubtful, encoding="utf-8")
    advice = advise(corpus / filelist.name, CorpusStats(12, 60, 8000, "chars", "en"), None, gpus=0)
    (tmp_path / "a.yaml").write_text(advice.config, encoding="utf-8")
    assert len(prepare(config_of(tmp_path / "a.yaml")).clips) == 12 - bool(doubtful)


def test_init_sends_a_recording_to_slice(tmp_path, capsys):
    soundfile.write(tmp_path / "long.flac", np.zeros(16000), 16000)
    assert main(["init", f"{tmp_path}/long.flac", "-o", f"{tmp_path}/a.yaml"]) == 2
    assert "sifivits slice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frontend", "language", "base", "reads", "allowed"),
    [
        ("espeak", "en-us", "builtin:en", "espeak", "allows commercial use, with credit"),
        ("espeak", "nl", "piper:nl_NL-free-medium", "espeak", "allows any use"),
        ("espeak", "nl-be", "piper:nl_BE-own-low", "espeak", "allows only research"),
        ("espeak", "sw", "hf:facebook/mms-tts-swh", "chars", "does not allow commercial use"),
        ("chars", "yo", "hf:facebook/mms-tts-yor", "chars", "does not allow commercial use"),
        ("chars", "ig", "builtin:en", "chars", "allows commercial use, with credit"),
        ("phonemes", "nl", "builtin:en", "phonemes", "allows commercial use, with credit"),
    ],
)
def test_little_speech_is_fine_tuned_from_a_base_that_exists(
    frontend, language, base, reads, allowed, hub, tmp_path
):
    piper, index = hub("rhasspy/piper-voices"), {}
    for name, card in {
        "nl_NL-gone-medium": None,
        "nl_NL-closed-medium": "* License: CC BY-NC 4.0",
        "nl_NL-free-medium": "* License: CC0",
        "nl_BE-own-low": "* License: CC0\nFinetuned from lessac.",
    }.items():
        code, own, quality = name.split("-")
        index[name] = {"language": {"code": code}, "quality": quality, "num_speakers": 1}
        if card:
            folder = piper / "nl" / code / own / quality
            write_json(
                folder / f"{name}.onnx.json", piper_description([0]) | {"phoneme_type": "espeak"}
            )
            (folder / "MODEL_CARD").write_text(card, encoding="utf-8")
    write_json(piper / "voices.json", index)
    for code in ("swh", "yor"):
        write_json(hub(f"facebook/mms-tts-{code}") / "config.json", {})

    advice = advise(Path("corpus"), CorpusStats(20, 1, 8000, frontend, language), None, gpus=0)
    (tmp_path / "a.yaml").write_text(advice.config, encoding="utf-8")
    config = config_of(tmp_path / "a.yaml")
    assert (config.finetune.base, config.data.frontend) == (base, reads)
    assert advice.base.startswith(f"The base voice is {base}. Its licence {allowed}")


def test_a_large_corpus_is_told_how_to_use_a_base_instead(hub, tmp_path):
    write_json(hub("facebook/mms-tts-swh") / "config.json", {})
    advice = advise(Path("corpus"), CorpusStats(800, 60, 7900, "espeak", "sw"), None, gpus=0)
    assert advice.base.startswith(
        "To fine-tune a voice instead, set base to finetune, set finetune.base to "
        "hf:facebook/mms-tts-swh, set data.frontend to chars, and remove audio.sample_rate. "
        "Its licence does not allow commercial use"
    )
    assert "mms-tts-swh" in advice.config
    (tmp_path / "a.yaml").write_text(advice.config, encoding="utf-8")
    config = config_of(tmp_path / "a.yaml")
    assert (config.finetune.base, config.data.frontend) == (None, "espeak")


@pytest.mark.parametrize(("minutes", "words"), [(0.2, "12 seconds"), (4.6, "5 minutes")])
def test_a_short_time_is_given_in_seconds(minutes, words):
    advice = advise(Path("corpus"), CorpusStats(4, minutes, 8000, "chars", "en"), minutes, gpus=0)
    assert advice.config.startswith(f"# About {words} of speech.")
    assert f"takes about {words}," in advice.time
