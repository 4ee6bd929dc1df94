import re

import numpy as np
import pytest

from sifivits import Speech, Voice
from sifivits.ui.takes import Take


def test_names_and_labels_state_the_settings_and_no_markup(run):
    voice = Voice.load(run)

    def take(text="ma so", speaker="low", **changes):
        options = {"pitch": 0, "speed": 1, "seed": 0} | changes
        speech = voice.say(text, speaker=speaker, **options)
        return Take(speech, "run/G_100.pth", speaker, options)

    takes = [take(), take(speaker="high"), take(pitch=3), take(pitch=-3), take(speed=1.5)]
    assert [each.file_name[:-11] for each in takes] == [
        f"run_G_100_{settings}_seed_0_ma_so"
        for settings in ("low", "high", "low_pitch_3", "low_pitch_-3", "low_speed_1.5")
    ]
    assert takes[3].label == "run/G_100.pth: low, pitch -3, seed 0"
    marked = take('<speak>ma <prosody pitch="+4st">so</prosody></speak>').file_name
    assert marked[:-11] == takes[0].file_name[:-11]
    assert marked != takes[0].file_name == take().file_name


def test_a_conversion_is_labelled_with_its_shift(run):
    voice = Voice.load(run)
    recording = voice.say("ma so", speaker="high", seed=0)

    def label(**options):
        names = {"source": "high", "target": "low"}
        speech = voice.convert(recording, **names, **options)
        return speech, Take(speech, "v.pth", "high to low", {"formant": 0}, "in").label

    unshifted, text = label(pitch=0)
    assert text == "v.pth: high to low, shift +0.0"
    matched, text = label()
    measured = 12 * np.log2(matched.f0.max() / unshifted.f0.max())
    assert measured < -3
    assert float(text.split()[-1]) == pytest.approx(measured, abs=0.06)


@pytest.mark.parametrize("word", ["नमस्ते", "日本語", "𠮷田"])
def test_a_name_keeps_any_script_and_fits_a_file_system(word):
    speech, long = Speech(np.zeros(9, np.float32), 16000, np.zeros(1)), f"../{word}<:>" * 99
    name = Take(speech, f"{long}/G_1.pth", long, {}, long).file_name
    assert len(name.encode()) <= 255
    assert f"_{word}_G_1_{word}_" in name
    assert not re.search(r"[/<:>]|\.\.", name)
