"""`sifivits ui` in a real browser. SIFIVITS_SCREENSHOTS names a folder for pictures of it."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from helpers import COMMAND, load
from matplotlib.colors import to_rgb
from playwright.sync_api import expect

from sifivits import Speech, UserError, Voice
from sifivits.ui.app import VoiceRegistry
from sifivits.ui.plot import F0_COLOUR, render_speech

expect.set_options(timeout=60_000)


@pytest.fixture
def runs(trained, tmp_path):
    (run := tmp_path / "logs" / "run").mkdir(parents=True)
    for name in ("G_2.pth", "D_2.pth"):
        shutil.copy(trained / name, run)
    older = load(trained, "G", 2)
    older["model"]["speakers.weight"] *= 2
    torch.save(older | {"speakers": ["ann", "low"]}, run / "G_1.pth")
    return run


@pytest.fixture
def address(runs):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    settings = {"GRADIO_SERVER_NAME": "0.0.0.0", "GRADIO_TEMP_DIR": str(runs.parents[1] / "temp")}
    with subprocess.Popen(
        [*COMMAND, "ui", "--port", str(port)],
        cwd=runs.parents[1],
        env=os.environ | settings,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as server:
        try:
            line = next((line for line in server.stderr if line.startswith("Open")), "")
            assert f"http://127.0.0.1:{port}" in line
            yield line.split()[1]
            server.send_signal(signal.SIGTERM)
            assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()


def test_the_page_speaks_converts_and_compares(page, address, runs, filelist):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    newest, older = (Voice.load(runs / name) for name in ("G_2.pth", "G_1.pth"))

    def visible(found):
        return found.filter(visible=True)

    def pick(label, option):
        visible(page.get_by_label(label, exact=True)).click()
        page.get_by_role("option", name=option).click()

    def press(name):
        visible(page.get_by_role("button", name=name, exact=True)).last.click()

    def assert_plays(name, *expected):
        expect(visible(page.locator("img[src*='file=']"))).to_have_count(len(expected))
        links = visible(page.locator("a[download][href*='file=']"))
        expect(links).to_have_count(len(expected))
        for link, speech in zip(links.all(), expected, strict=True):
            played, _ = soundfile.read(
                io.BytesIO(page.request.get(link.get_attribute("href")).body())
            )
            np.testing.assert_allclose(played, speech.audio, atol=1e-4)
        if folder := os.environ.get("SIFIVITS_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}.png"))

    press("Speak")
    expect(page.get_by_text("There is no text to speak")).to_be_visible()
    pick("Speaker", "low")
    visible(page.get_by_label("number input for Pitch, in semitones")).fill("3")
    visible(page.get_by_label("number input for Speed")).fill("0.5")
    visible(page.get_by_label("Text")).fill("ma so <>")
    press("Speak")
    expect(page.get_by_text("not trained on '<', '>'")).to_be_visible()
    assert_plays("speak", newest.say("ma so <>", speaker="low", pitch=3, speed=0.5, seed=0))

    page.get_by_role("tab", name="Convert").click()
    recording = filelist.parent / "wavs" / "000.wav"
    page.locator("#recording input[type=file]").set_input_files(recording)
    expect(page.locator("#recording").get_by_label("Play", exact=True)).to_be_visible()
    press("Convert")
    expect(page.get_by_text("The source speaker is high")).to_be_visible()
    assert_plays("convert", newest.convert(recording, target="low"))

    expect(visible(page.get_by_text("Style strength"))).to_have_count(0)  # the voice has no styles
    page.get_by_role("tab", name="Compare").click()
    visible(page.get_by_label("Text")).fill("ti lu")
    press("Compare")
    assert_plays("compare", *(each.say("ti lu", speaker="low", seed=0) for each in (newest, older)))
    for name in ("G_2", "G_1"):
        expect(visible(page.get_by_text(f"run/{name}.pth: low, seed 0"))).to_have_count(1)
        expect(visible(page.locator(f"a[download='run_{name}_ti_lu.wav']"))).to_have_count(1)

    shutil.copy(runs / "G_1.pth", runs / "G_3.pth")
    press("Refresh")
    page.get_by_label("Checkpoint", exact=True).click()
    page.get_by_role("option", name="G_3.pth").click()
    ann = page.get_by_role("option", name="ann")
    for _ in range(60):  # an open list does not show the speakers that arrive later
        visible(page.get_by_label("Speaker", exact=True)).click()
        page.wait_for_timeout(500)
        if ann.is_visible():
            break
        visible(page.get_by_label("Speaker", exact=True)).blur()
    ann.click()

    assert not [url for url in requests if not url.startswith((address, "blob:", "data:"))]
    port = int(re.search(r":(\d+)", address)[1])
    sockets = [row.split() for row in Path("/proc/net/tcp").read_bytes().decode().splitlines()]
    listening = {row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f"{port:04X}")}
    assert listening == {f"0100007F:{port:04X}"}


def test_the_shelf_has_voices_alone_and_the_newest_first(runs, tmp_path):
    (runs / "voice.onnx").touch()
    registry = VoiceRegistry([runs.parent, runs / "G_1.pth"], Voice.load)
    assert [Path(name).name for name in registry.names()] == ["G_2.pth", "G_1.pth", "voice.onnx"]
    assert VoiceRegistry([runs / "voice.onnx", runs], Voice.load).first_usable() == str(
        runs / "G_2.pth"
    )
    with pytest.raises(UserError, match="Press Refresh"):
        registry.voice(str(runs / "D_2.pth"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no voice in"):
        VoiceRegistry([tmp_path / "empty"], Voice.load).names()


@pytest.mark.parametrize("hz", [200, 600])
def test_the_curve_lies_on_the_first_harmonic(hz):
    tone = 0.1 * np.sin(2 * np.pi * hz * np.arange(16000) / 16000, dtype=np.float32)
    f0 = np.repeat(np.float32([hz, 0]), 31)
    picture = render_speech(Speech(tone, 16000, f0)).astype(int)
    left, right = (picture[:, picture.shape[1] * part // 4] for part in (1, 3))
    curve = np.flatnonzero(np.abs(left - 255 * np.array(to_rgb(F0_COLOUR))).sum(1) < 10)
    brightness = np.where(np.ptp(right, axis=1) > 0, right.sum(1), 0)  # the frame is grey
    assert abs(curve.mean() - np.flatnonzero(brightness == brightness.max()).mean()) < 3
