"""The blind A/B test of a comparison's page."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from sifivits.evaluation.html import render_comparison

NAMES = ["first.pth", "<b>second</b>"]
RATE = 16000


def comparison_page(*, sentences=3, seconds=0.5, hz=200):
    """Each clip is a tone of its own pitch."""
    times = np.arange(round(seconds * RATE)) / RATE
    results = [
        [
            SimpleNamespace(
                row=SimpleNamespace(text=f"Sentence {number} </script>"),
                speech=np.sin(2 * np.pi * (hz + 100 * voice + number) * times),
            )
            for voice in range(len(NAMES))
        ]
        for number in range(sentences)
    ]
    report = SimpleNamespace(warnings=[], audio=SimpleNamespace(sample_rate=RATE))
    return render_comparison(
        SimpleNamespace(
            names=NAMES,
            reports=[report] * len(NAMES),
            sentences=results,
            title="Tones",
            note="",
            table=lambda: [["Metric"]],
        )
    )


@pytest.fixture
def open_page(page, tmp_path):
    def open_page(**options):
        (path := tmp_path / "compare.html").write_text(comparison_page(**options), encoding="utf-8")
        page.goto(path.as_uri())
        return path.as_uri()

    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield open_page
    assert not errors


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def listen(page, sides="ab"):
    for side in sides:
        page.locator(f"#{side}").evaluate("clip => clip.play()")
        page.wait_for_function(f"document.getElementById('{side}').ended")


def second_voice_side(page):
    number = page.locator("#text").inner_text().split()[1]
    wanted = page.locator(f"#clip-{number}-1").get_attribute("src")
    return "A" if page.locator("#a").get_attribute("src") == wanted else "B"


def test_only_a_page_with_the_same_clips_shares_stored_answers():
    def identity(**options):
        return re.search(r'"id": "(\w+)"', comparison_page(**options))[1]

    assert identity() == identity() != identity(hz=300)


@pytest.mark.slow
def test_a_vote_needs_both_clips_and_can_be_undone(page, open_page):
    open_page(sentences=2)
    button(page, "Start a blind A/B test").click()
    assert "first.pth" not in page.locator("body").inner_text()
    listen(page, "a")
    expect(page.locator("#hint")).to_contain_text("Play B to the end")
    for name in ("A", "B", "They are equal"):
        expect(button(page, name)).to_be_disabled()
    listen(page, "b")
    first_pair = page.locator("#a").get_attribute("src")
    button(page, "They are equal").dblclick()
    expect(page.locator("#progress")).to_have_text("Pair 2 of 2")
    expect(button(page, "A")).to_be_disabled()
    button(page, "Undo the last answer").click()
    assert page.locator("#a").get_attribute("src") == first_pair

    for _ in range(2):
        listen(page)
        button(page, second_voice_side(page)).dblclick()
    expect(page.get_by_text("first.pth won 0, <b>second</b> won 2, and 0 were")).to_be_visible()
    assert page.evaluate("pValue(9, 1)") == pytest.approx(22 / 1024)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the answers").click()
    answers = json.loads(download.value.path().read_bytes())["answers"]
    assert [answer["preferred"] for answer in answers] == [NAMES[1]] * 2
    button(page, "Undo the last answer").dblclick()
    expect(page.locator("#progress")).to_have_text("Pair 2 of 2")


@pytest.mark.slow
def test_answers_stay_until_the_listener_discards_them(page, open_page):
    open_page()
    button(page, "Start a blind A/B test").click()
    listen(page)
    button(page, "A").click()
    second_pair = page.locator("#a").get_attribute("src")
    page.reload()
    expect(page.locator("#progress")).to_have_text("Pair 2 of 3")
    expect(page.locator("#report")).to_be_hidden()
    button(page, "Finish now").click()
    button(page, "Continue the blind A/B test").click()
    assert page.locator("#a").get_attribute("src") == second_pair
    button(page, "Finish now").click()

    open_page(hz=300)
    expect(button(page, "Start a blind A/B test")).to_be_visible()
    open_page()
    button(page, "Discard the answers").click()  # Playwright answers "Cancel" by default
    expect(page.get_by_text("Pairs answered: 1 of 3.")).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Discard the answers").click()
    page.reload()
    expect(button(page, "Start a blind A/B test")).to_be_visible()


@pytest.mark.slow
def test_one_clip_plays_at_a_time_and_the_address_starts_the_test(page, open_page):
    def playing_after(*clips):
        for clip in clips:
            page.locator(f"#{clip}").evaluate("clip => clip.play()")
        playing = "clips => clips.filter(clip => !clip.paused).map(clip => clip.id)"
        return page.locator("audio").evaluate_all(playing)

    address = open_page(sentences=1, seconds=20)
    page.get_by_text("Tones").click()  # a page may play only after a click
    assert playing_after("clip-0-0", "clip-0-1") == ["clip-0-1"]
    page.goto(f"{address}#blind")
    expect(page.locator("#test")).to_be_visible()
    assert playing_after() == []
    assert playing_after("a", "b") == ["b"]
    expect(button(page, "A")).to_be_disabled()


@pytest.mark.slow
def test_either_voice_can_be_on_either_side(page, open_page):
    open_page(sentences=32, seconds=0.4)
    assert set(page.evaluate("state.trials.map(trial => trial.voices[0])")) == {0, 1}


@pytest.mark.slow
def test_a_browser_without_storage_says_so_and_still_runs_the_test(page, open_page):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', "
        "{get() { throw new DOMException('', 'SecurityError') }})"
    )
    open_page()
    expect(page.get_by_role("alert")).to_contain_text("a reload loses them")
    button(page, "Start a blind A/B test").click()
    listen(page)
    button(page, "B").click()
    expect(page.locator("#progress")).to_have_text("Pair 2 of 3")
