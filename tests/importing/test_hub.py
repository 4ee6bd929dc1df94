"""`hf:OWNER/NAME` as a voice and as a base."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, load
from tiny_vits import transformers_network, write_transformers_voice

from sifivits import UserError, Voice
from sifivits.cli import main
from sifivits.importing.importer import read_source
from sifivits.importing.locations import locate


def test_an_export_loads_again_by_its_name(hub, trained, project, capsys):
    folder = hub("me/voice")
    assert main(["export", str(trained), "-o", str(folder / "voice.pth"), "--licence", "CC0"]) == 0
    shutil.copy(ROOT / "tests/stored_adc4f0c/voice.onnx", folder)
    ours, theirs = (Voice.load(x).say("ma so", seed=0).audio for x in ("hf:me/voice", trained))
    np.testing.assert_array_equal(ours, theirs)
    for command in (["info", "hf:me/voice/voice.onnx"], ["symbols", "hf:me/voice", "ma"]):
        assert main(command) == 0
    assert "voice.onnx" in capsys.readouterr().out

    run = project.train("finetune.base=hf:me/voice", "train.max_steps=1")
    (base,) = load(run, "G", 1)["provenance"]["bases"]
    assert (base["name"], base["licence"]) == ("hf:me/voice", "CC0")
    shutil.rmtree(folder)
    project.train("finetune.base=hf:me/voice", "train.max_steps=2")  # it resumes without its base


@pytest.mark.usefixtures("_brief_import")
def test_an_mms_voice_is_imported_once_and_keeps_its_licence(hub, tmp_path, caplog):
    name = "hf:facebook/mms-tts-eng"
    write_transformers_voice(hub(name[3:]), transformers_network(), "k abcdefghilmnost")
    assert main(["say", name, "A cat.", "-o", str(tmp_path / "a.wav")]) == 0
    assert main(["export", name, "-o", str(tmp_path / "v.pth"), "--licence", "MIT"]) == 0
    assert caplog.text.count("Importing") == 1
    assert "non-commercial use only" in (tmp_path / "v.pth.md").read_text(encoding="utf-8")


def test_only_the_files_of_one_voice_are_downloaded(monkeypatch):
    names = ["config.json", "G_9.pth", "D_9.pth", "G_10.pth", "D_10.pth", "a.wav", "b/config.json"]
    fetched = []
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda _: names)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, x: fetched.append(x) or x)
    assert locate("hf:me/run").name == "G_10.pth"
    assert sorted(fetched) == ["D_10.pth", "G_10.pth", "config.json"]


def test_a_voice_in_a_folder_has_the_licence_of_its_repository(hub, piper_model, monkeypatch):
    top = hub("me/voices")
    (top / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n", encoding="utf-8")
    shutil.copytree(piper_model.parent, top / "piper")
    write_transformers_voice(top / "letters", transformers_network(), "k abc", language=None)
    for folder in ("piper", "letters"):
        assert read_source(locate(f"hf:me/voices/{folder}")).provenance.licence == "cc-by-nc-4.0"

    fetched = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, x: fetched.append(x) or x)
    locate("hf:me/voices/piper")
    assert sorted(fetched) == ["README.md", "piper/tiny.onnx", "piper/tiny.onnx.json"]


def test_a_wrong_name_says_what_to_do(hub):
    for name in ("a.pth", "b.pth", "docs/README.md"):
        (path := hub("me/two") / name).parent.mkdir(exist_ok=True)
        path.touch()
    for name, message in [
        ("hf:voice", "Write it as hf:OWNER/NAME"),
        ("hf:me/absent", "Check the name and the connection"),
        ("hf:me/two", r"as in hf:me/two/a\.pth"),
        ("hf:me/two/docs", r"holds no \.pth"),
    ]:
        with pytest.raises(UserError, match=message):
            Voice.load(name)
