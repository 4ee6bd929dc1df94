import shutil
from pathlib import Path

import pytest

from sifivits import UserError, Voice
from sifivits.checkpoint.builtin import voice_path
from sifivits.ui.registry import VoiceRegistry


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [str(root / name) for name in names]


def test_only_voices_are_listed_and_the_newest_is_first(run, tmp_path):
    touch(run, "voice.onnx", "D_100.pth")
    registry = VoiceRegistry([run.parent, run / "G_50.pth"], Voice.load)
    assert [Path(name).name for name in registry.names()] == ["G_100.pth", "G_50.pth", "voice.onnx"]
    usable = VoiceRegistry([run / "voice.onnx", run], Voice.load).first_usable()
    assert usable == str(run / "G_100.pth")
    with pytest.raises(UserError, match="Press Refresh"):
        registry.voice(str(run / "D_100.pth"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no voice in"):
        VoiceRegistry([tmp_path / "empty"], Voice.load).names()


def test_a_pruned_checkpoint_is_replaced_from_its_run_with_a_warning(tmp_path, caplog):
    other, pruned, older, newest, _ = touch(
        tmp_path, "a/G_9.pth", "b/G_1.pth", "b/G_2.pth", "b/G_3.pth", "b/voice.onnx"
    )
    registry = VoiceRegistry([tmp_path / "a", tmp_path / "b"], Voice.load)
    assert (registry.current(pruned), caplog.text) == (pruned, "")
    Path(pruned).unlink()
    assert registry.current(pruned) == newest
    assert f"{pruned} no longer exists" in caplog.text
    assert f"now uses {newest}, from the same folder" in caplog.text
    assert registry.current(pruned, besides=newest) == older
    Path(older).unlink()
    assert registry.current(pruned, besides=newest) == newest
    shutil.rmtree(tmp_path / "b")
    assert registry.current(pruned) == other
    assert f"{pruned} no longer exists. The page now uses {other}, which is another" in caplog.text


def test_a_checkpoint_from_the_command_line_is_replaced_once_it_is_pruned(tmp_path):
    named, newer = touch(tmp_path, "G_1.pth", "G_2.pth")
    registry = VoiceRegistry([Path(named)], Voice.load)
    assert registry.names() == [named]
    Path(named).unlink()
    assert registry.current(named) == newer


def test_labels_differ_for_runs_with_one_folder_name(tmp_path, monkeypatch):
    files = ["a/logs/run/G_1.pth", "b/logs/run/G_2.pth", "b/logs/other/G_1.pth"]
    names = touch(tmp_path, *files)
    monkeypatch.chdir(tmp_path / "a/logs/run")
    registry = VoiceRegistry([Path(), tmp_path / "b/logs", voice_path("builtin:en")], Voice.load)
    labels = [registry.label(name) for name in ("G_1.pth", *names[1:], "builtin:en")]
    assert labels == [*files[:2], "other/G_1.pth", "builtin:en"]
