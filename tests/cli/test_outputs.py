"""No output replaces an input, a recording, a checkpoint or another output."""

import shutil
import stat

import pytest
from helpers import TINY, tree_of

from sifivits.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch, trained, filelist, piper_model):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "run")
    shutil.copytree(filelist.parent, "corpus")
    shutil.copy(piper_model, "piper.onnx")
    shutil.copy("run/G_2.pth", "run/best.pth")
    for name, text in {
        "t.yaml": f"base: {TINY}\ndata: {{train: corpus/metadata.txt}}",
        "new.csv": "000|ma so",
        "p/story.json": "story|ma so",
        "words.pth": "hello|ma",
        "mine/config.yaml": f"base: {TINY}\ndata: {{train: corpus/metadata.txt}}",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "loop.wav").symlink_to("loop.wav")
    (tmp_path / "link.wav").symlink_to("corpus/wavs/000.wav")
    return tmp_path


EVAL = "eval run --filelist corpus/metadata.txt"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare -c t.yaml --json corpus/metadata.txt", "is not a corpus report"),
        ("prepare -c t.yaml --json t.yaml", "named twice"),
        ("prepare -c t.yaml --json run/G_2.pth", "is not a corpus report"),
        (f"{EVAL} --json corpus/metadata.txt", "named twice"),
        (f"{EVAL} --html run/G_2.pth", "is not a report page"),
        (f"{EVAL} --json same --html same", "named twice"),
        (f"{EVAL} --json t.yaml/e.json --html e.html", "is not a folder"),
        ("say run ma -o o.wav --save-prosody run/G_2.pth", "may have edits"),
        ("say run ma -o corpus/wavs/000.wav", "is not audio that sifivits wrote"),
        ("say run ma -o link.wav", "is not audio that sifivits wrote"),
        ("say run ma -o loop.wav", "symbolic links"),
        ("say run --list new.csv -o corpus/wavs", "is not audio that sifivits wrote"),
        ("say run --list p/story.json -o p --timestamps json", "named twice"),
        ("say run ma -o o.wav --timestamps t.yaml/x.srt", "is not a folder"),
        ("convert run corpus/wavs/000.wav -o corpus/wavs/000.wav", "named twice"),
        ("convert run corpus/wavs/000.wav -o o.doc", "must end in .wav"),
        ("export run -o piper.onnx", "is not an export"),
        ("export run -o run/best.pth", "is not an export"),
        ("export run --dictionary words.pth -o words.pth", "named twice"),
        ("train -c mine/config.yaml -m mine run.root=.", "would be replaced"),
        ("train -c t.yaml -m ..", "is not a name"),
        ("train -c t.yaml -m .", "is not a name"),
    ],
)
def test_it_is_refused_before_anything_is_written(folder, capsys, command, message):
    before = tree_of(folder)
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert tree_of(folder) == before


def test_an_earlier_result_is_replaced_and_keeps_its_mode(folder):
    for command in [
        "say run ma -o o.flac --timestamps o.srt --save-prosody o.json",
        "say run ma -o o.wav --timestamps times.json",
        "prepare -c t.yaml --json report.json",
        "export run -o voice.pth",
    ]:
        assert main(command.split()) == 0
        output = folder / command.split()[-1]
        output.chmod(0o600)
        first = output.stat().st_ino
        assert main(command.split()) == 0
        assert output.stat().st_ino != first
        assert stat.S_IMODE(output.stat().st_mode) == 0o600


def test_a_write_protected_result_stays(folder, capsys):
    assert main(["say", "run", "ma", "-o", "keep.wav"]) == 0
    (folder / "keep.wav").chmod(0o444)
    assert main(["say", "run", "so", "-o", "keep.wav"]) == 2
    assert "write-protected" in capsys.readouterr().err


def test_a_row_whose_name_is_too_long_does_not_stop_the_others(folder, capsys):
    (folder / "list.csv").write_text(f"{'x' * 300}|ma\nb|so\n", encoding="utf-8")
    assert main(["say", "run", "--list", "list.csv", "-o", "out"]) == 2
    assert "list.csv:1" in capsys.readouterr().err
    assert [path.name for path in (folder / "out").iterdir()] == ["b.wav"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("say run ma -o o.wav --save-prosody take.json", "take.json"),
        ("say run ma -o o.wav --timestamps o.srt", "o.srt"),
        ("export run -o voice.pth", "voice.pth.md"),
    ],
)
def test_a_result_that_the_user_has_edited_stays(folder, capsys, command, name):
    assert main(command.split()) == 0
    edited = b"\n" + (folder / name).read_bytes()
    (folder / name).write_bytes(edited)
    assert main(command.split()) == 2
    assert "may have edits" in capsys.readouterr().err
    assert (folder / name).read_bytes() == edited


def test_an_f0_curve_is_replaced_only_until_it_is_edited(folder, capsys):
    command = ["resynthesize", "run", "corpus/wavs/000.wav", "-o", "o.wav", "--save-f0", "f0.csv"]
    assert main(command) == main(command) == 0
    (folder / "f0.csv").write_bytes(edited := b"seconds,hz\n0.1,200\n")
    assert main(command) == 2
    assert "may have edits" in capsys.readouterr().err
    assert (folder / "f0.csv").read_bytes() == edited


def test_new_names_that_differ_in_case_are_one_file_on_windows(folder, capsys, monkeypatch):
    monkeypatch.setattr("os.path.normcase", str.lower)
    command = "say run ma -o o.wav --timestamps Take.json --save-prosody take.json"
    assert main(command.split()) == 2
    assert "named twice" in capsys.readouterr().err
