"""What commit adc4f0c stored and exported. Never regenerate these files: users hold their like."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from helpers import ROOT, metrics_of

from sifivits import Prosody, Voice
from sifivits.cli import main

STORED = ROOT / "tests" / "stored_adc4f0c"


def assert_sounds_like(speech, name):
    expected, _ = soundfile.read(STORED / name)
    assert expected.std() > 0.005
    np.testing.assert_allclose(speech.audio, expected, atol=5e-4)


@pytest.mark.parametrize("name", ["run", "voice.pth", "voice.onnx"])
def test_it_speaks_text_and_prosody_as_it_did(name):
    voice = Voice.load(STORED / name)
    assert_sounds_like(voice.say("ma so", speaker="low", pitch=2, noise=0), "run_ma_so.wav")
    assert_sounds_like(voice.say(Prosody.load(STORED / "prosody.json"), noise=0), "prosody.wav")


def test_the_fine_tuned_run_speaks_as_it_did():
    take = Voice.load(STORED / "tuned").say("ma so", speaker="low", pitch=2, noise=0)
    assert_sounds_like(take, "tuned_ma_so.wav")


@pytest.mark.parametrize("name", ["run", "tuned"])
def test_a_seed_gives_the_same_take(name):
    assert_sounds_like(Voice.load(STORED / name).say("ma so", seed=3), f"{name}_seed_3.wav")


@pytest.mark.parametrize(
    ("name", "source", "last_step"),
    [
        ("run", [], 102),
        ("run", ["-c", str(STORED / "run.yaml")], 102),
        ("tuned", [], 22),
        ("tuned", ["-c", "finetune"], 22),
    ],
)
def test_it_resumes_with_the_losses_that_it_had(tmp_path, name, source, last_step):
    run = shutil.copytree(STORED / name, tmp_path / name)
    settings = [f"run.root={tmp_path}", f"train.max_steps={last_step}"]
    assert main(["train", "-m", name, *source, *settings]) == 0
    expected = json.loads((STORED / f"{name}_next_losses.json").read_bytes())
    [last] = [row for row in metrics_of(run) if row["step"] == last_step and "loss/mel" in row]
    losses = {key: value for key, value in last.items() if key.startswith("loss/")}
    assert losses == pytest.approx(expected, rel=0.02)
