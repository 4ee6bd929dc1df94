"""A run that release 0.1.0 stored and exported. Never regenerate it: users hold its like."""

import shutil

import numpy as np
import pytest
import soundfile
from helpers import ROOT, config_of, load

from sifivits import Voice
from sifivits.training import launch

STORED = ROOT / "tests" / "format_1"


@pytest.mark.parametrize("voice", [STORED, STORED / "voice.onnx"])
def test_it_speaks_as_it_did(voice):
    speech = Voice.load(voice).say("ma so", speaker="low", pitch=2, noise=0)
    expected, _ = soundfile.read(STORED / "ma_so.wav")
    assert expected.std() > 0.005
    np.testing.assert_allclose(speech.audio, expected, atol=2e-4)


def test_it_resumes(tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    launch.train(
        config_of(run / "config.yaml", f"run.root={tmp_path}", "train.max_steps=21"), "run"
    )
    for network in ("G", "D", "DUR"):
        assert load(run, network, 21)["optimizer"]["state"][0]["step"] == 21
