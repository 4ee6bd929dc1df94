import io
import json
import os
import sys

import numpy as np
import pytest
import soundfile
from helpers import COMMAND, SCRIPT, TINY, run_command
from matplotlib.image import imread

from sifivits import Voice
from sifivits.cli import main
from sifivits.utils.files import atomic_write


@pytest.mark.parametrize(
    "command", [[], ["train"], ["say"], ["sing"], ["prepare"], ["eval"], ["convert"], ["ui"]]
)
def test_help_does_not_import_torch(command):
    result = run_command(sys.executable, "-X", "importtime", "-m", "sifivits", *command, "--help")
    assert result.returncode == 0
    assert "usage: sifivits" in result.stdout
    assert "argparse" in result.stderr
    assert "torch" not in result.stderr


def test_script_trains_and_the_command_speaks(project, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}
    arguments = [*project.settings, "-c", TINY, "train.max_steps=1"]
    result = run_command(*SCRIPT, *arguments, cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    # Ranks that race could corrupt compiled code on disk, so none is cached.
    assert not list(tmp_path.rglob("*.nb[ic]"))
    log = (project.root / "tiny" / "train.log").read_text(encoding="utf-8")
    for expected in ("Device: ", "Corpus: 11 clips", "step 1/1", "mcd", "Saved step 1"):
        assert expected in result.stderr
        assert expected in log
    assert "Warning" not in result.stderr
    spoken = run_command(
        *COMMAND, "say", project.root / "tiny", "-o", tmp_path / "a.wav", input="ma"
    )
    assert spoken.returncode == 0, spoken.stderr
    assert soundfile.info(tmp_path / "a.wav").frames >= 7 * 256


def test_say_passes_every_option_on(trained, tmp_path):
    options = {"speaker": "low", "pitch": -3.5, "speed": 0.5, "seed": 4, "noise": 0.2}
    options["intonation"] = 2
    flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
    assert main(["say", str(trained), "-o", str(tmp_path / "a.wav"), "ma so", *flags]) == 0
    expected = Voice.load(trained).say("ma so", **options)
    np.testing.assert_allclose(soundfile.read(tmp_path / "a.wav")[0], expected, atol=1e-4)


def test_prepare_reports_the_corpus_before_the_split(filelist, tmp_path, capsys):
    report = tmp_path / "report.json"
    settings = [f"data.train={filelist}", f"run.root={tmp_path}"]
    assert main(["prepare", "-c", "demo", *settings, "--json", str(report)]) == 0
    seconds = sum(soundfile.info(path).duration for path in filelist.parent.glob("wavs/*"))
    found = json.loads(report.read_bytes())
    assert {key: found[key] for key in ("kept", "seconds", "speakers", "skipped")} == {
        "kept": 12,
        "seconds": pytest.approx(seconds),
        "speakers": ["high", "low"],
        "skipped": [],
    }
    high, low = found["per_speaker"].values()
    assert (high["clips"], high["hours"] + low["hours"]) == (6, pytest.approx(seconds / 3600))
    assert f"{low['median_f0']:.0f} Hz" in capsys.readouterr().out
    assert (tmp_path / "demo/corpus/report.json").read_bytes() == report.read_bytes()
    for name in ("lengths", "pitch"):
        assert imread(tmp_path / f"demo/corpus/{name}.png").std() > 0.05


def test_output_goes_through_links_and_pipes(tmp_path):
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for name in ("link", "pipe"):
            with atomic_write(tmp_path / name) as file:
                file.write(b"report")
        assert reader.read() == (tmp_path / "file").read_bytes() == b"report"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -c absent.yaml", "neither a file nor a recipe"),
        ("train -c demo train.max_step=1", "Did you mean train.max_steps?"),
        ("train -c demo fast", "is not KEY=VALUE"),
        ("train -c 22khz", "data.train is not set"),
        ("train -c demo data.train=absent.txt", "absent.txt is not a file"),
        ("say absent ma -o a.wav", "absent does not exist"),
        ("say . ma -o a.wav", "holds no usable G_"),
        ("say RUN -o a.wav", "no text"),
        ("say RUN ma -o a.wma", "must end in .wav, .flac, .mp3"),
        ("say RUN ma -o RUN/G_2.pth/a.wav", "cannot be written"),
        ("say RUN ma -o a.wav --device gpu", "gpu cannot be used"),
        ("say RUN ma -o a.wav --device cuda:99", "cuda:99 cannot be used"),
        ("say RUN ?! -o a.wav", "can speak nothing"),
        ("say RUN ma -o a.wav --file a.txt", "TEXT and --file cannot be used together"),
        ("say RUN -o a.wav --file absent.txt", "absent.txt: cannot be read"),
        ("say RUN ma -o a.wav --timestamps a.txt", "must end in .json, .srt or .vtt"),
        ("say RUN ma -o a.wav --from low", "Add --follow"),
        ("say RUN ma -o a.wav --follow a.wav", "would be overwritten"),
        ("say RUN ma -o a.wav --save-prosody a.wav", "would be overwritten"),
        ("say RUN -f a.srt -o a.wav --timestamps a.srt", "would be overwritten"),
        ("say RUN ma\udce9 -o a.wav", "write it as UTF-8"),
        ("say RUN -o a.wav --list a.txt", "-o names a folder"),
        ("say RUN -o a.wav --prosody RUN/config.yaml", "is not JSON"),
        ("convert RUN absent.wav -o a.wav", "absent.wav is not a file"),
        ("convert RUN RUN/config.yaml -o a.wav", "cannot be decoded"),
        ("convert RUN a.wav -o a.wav", "would be overwritten"),
        ("convert RUN b.wav -o a.wav --pitch 1 --f0-factor 2", "Give only one"),
        ("convert RUN b.wav -o a.wav --f0-factor 0", "f0_factor is 0"),
        ("convert RUN b.wav -o a.wav --to hig", "Did you mean high?"),
        ("ui", "logs does not exist"),
        ("eval RUN --filelist absent.txt", "absent.txt: cannot be read"),
        ("train -c RUN/config.yaml", "Add -m run to resume it"),
        ("prepare -c RUN/config.yaml --json .", "Is a directory"),
    ],
)
def test_mistakes_exit_with_2_and_write_nothing(
    line, message, trained, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(), encoding="utf-8"))
    assert main([word.replace("RUN", str(trained)) for word in line.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
