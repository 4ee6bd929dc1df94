import ast
import logging
import re

import pytest
from helpers import ROOT
from score_files import write_ust

from sifivits import UserError, Voice
from sifivits.cli import main
from sifivits.ui.app import build_page
from sifivits.ui.events import gr, number, render_messages
from sifivits.ui.registry import VoiceRegistry
from sifivits.ui.tabs import without_upload_folder

# The code that speaks and converts for the page.
SOURCES = ["text/**/*.py", "inference/synthesis.py", "inference/reference_audio.py"]
FLAG = re.compile(r" (--[a-z-]+)")


def test_no_advice_names_a_flag_that_the_page_lacks(capsys):
    advice = [
        part.value
        for pattern in SOURCES
        for path in (ROOT / "sifivits").glob(pattern)
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Raise)
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and FLAG.search(str(part.value))
    ]
    with pytest.raises(SystemExit):
        main(["ui", "--help"])
    named = {flag for text in advice for flag in FLAG.findall(text)}
    assert named
    assert named <= set(FLAG.findall(capsys.readouterr().out))


def test_a_message_is_text_and_appears_once():
    record = logging.makeLogRecord({"levelno": logging.ERROR, "msg": "<img src=x> \u202e"})
    shown = render_messages([record, record])
    assert shown.count("&lt;img src=x&gt; \\u202e") == 1
    assert 'role="alert"' in shown


@pytest.mark.parametrize(("value", "found", "used"), [(None, "was empty", 0), (13, "held 13", 12)])
def test_a_bad_number_is_corrected_with_a_warning(value, found, used, caplog):
    slider = gr.Slider(-12, 12, label="Pitch")
    assert (number({slider: 0}, slider), caplog.text) == (0, "")
    assert number({slider: value}, slider) == used
    assert f'"Pitch" {found}, so the page uses {used}.' in caplog.text


def test_an_upload_is_named_without_its_folder(run, tmp_path):
    (upload := tmp_path / "notes.wav").write_bytes(b"This is not audio.")
    with (
        pytest.raises(UserError, match=r"^notes\.wav cannot be decoded"),
        without_upload_folder(upload),
    ):
        Voice.load(run).convert(upload)


def test_an_error_goes_to_the_message_box_of_its_tab(run):
    page = build_page(VoiceRegistry([run], Voice.load))
    [speak, *_] = [
        event for event in page.fns.values() if event.outputs[-1].elem_id == "speak-messages"
    ]
    values = {control: control.value for control in speak.inputs}
    [(box, update)] = speak.fn(values).items()
    assert (box, update["visible"]) == (speak.outputs[-1], True)
    assert "There is no text to speak" in update["value"]


def test_the_controls_reach_the_voice_and_the_label(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    events = build_page(VoiceRegistry([run], Voice.load)).fns.values()

    def shown(name, **values):
        event = next(x for x in events if x.fn.__name__ == name)
        return str(event.fn({x: values.get(x.label, x.value) for x in event.inputs}).values())

    Voice.load(run).say("ma so", seed=0).save(path := tmp_path / "in.wav")
    choices = {"Recording": {"path": str(path)}, "Source speaker": "low"}
    assert "run/G_100.pth: low to high, shift" in shown("convert", **choices)
    score = write_ust(tmp_path / "song.ust", ("ma", 1, 57))
    label = next(x.label for event in events for x in event.inputs if x.elem_id == "score")
    upload = {label: {"path": str(score)}}
    assert "high, tempo 90.0, transpose 0, vibrato 1, seed 0" in shown("sing", **upload, Tempo="90")
    assert "Give a number" in shown("sing", **upload, Verse="first")
