"""Stable takes, retakes, the monotone, and formants."""

import shutil

import numpy as np
import pytest
import scipy.signal
from helpers import ROOT

from sifivits import Prosody, UserError, Voice
from sifivits.cli import main

PATH = ROOT / "tests/stored_adc4f0c/voice.pth"
TEXT = "ma so ti. lu he mo la. me si ma so."
HELLO = "Hello there, how are you all doing now?"


@pytest.fixture(scope="module")
def voice():
    return Voice.load(PATH)


@pytest.fixture(scope="module")
def trained_voice():
    return Voice.load("builtin:en")


def takes(voice, text=TEXT, **options):
    return [np.trim_zeros(chunk.audio).tobytes() for chunk in voice.stream(text, seed=3, **options)]


def same(first, second):
    return [one == other for one, other in zip(first, second, strict=True)]


def melody(speech):
    """In semitones, at 200 shares of the length. NaN where it is unvoiced."""
    f0 = speech.f0[((np.arange(200) + 0.5) / 200 * len(speech.f0)).astype(int)]
    return 12 * np.log2(np.where(f0 > 0, f0, np.nan))


def envelope_shift(plain, moved):
    """The shift in semitones that best aligns two long-term spectra."""
    steps = np.arange(0, 48, 0.1)

    def spectrum(speech, shift):
        hz, power = scipy.signal.welch(speech.audio, speech.sample_rate, nperseg=96)
        return np.interp(400 * 2 ** ((steps + shift) / 12), hz, np.log(power))

    shifts = np.arange(-6, 6, 0.1)
    return shifts[np.argmin([np.std(spectrum(moved, x) - spectrum(plain, 0)) for x in shifts])]


@pytest.mark.parametrize("path", [PATH, PATH.with_suffix(".onnx")])
def test_a_changed_word_leaves_the_other_sentences_alone(path):
    voice = Voice.load(path)
    changed = takes(voice, TEXT.replace("ma so ti", "ma la la ti"))
    assert same(takes(voice), changed) == [False, True, True]


def test_each_retake_draws_only_its_sentence_again(voice):
    first, second, third = (takes(voice, retake=numbers) for numbers in ([], 2, [2, 2]))
    assert same(first, second) == same(first, third) == same(second, third) == [True, False, True]


def test_markup_inside_a_sentence_does_not_change_the_numbers(voice):
    text = 'ma <break time="1s"/> so. <break time="1s"/> ti <voice name="low">lu</voice>. he.'
    assert [sentence.split()[0] for sentence in voice.sentences(text)] == ["ma", "ti", "he."]
    spoken = ([take for take in takes(voice, text, retake=x) if take] for x in ([], [2]))
    assert same(*spoken) == [True, True, False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retake": 1}, "needs a seed"),
        ({"retake": 0, "seed": 1}, "counted from 1"),
        ({"retake": 4, "seed": 1}, "no sentence 4, because the text has 3"),
        ({"retake": 1, "seed": 1, "noise": 0}, "does nothing"),
        ({"formant": 13}, "-12 to 12"),
    ],
)
def test_an_option_that_cannot_work_is_refused_before_any_audio(voice, options, message):
    with pytest.raises(UserError, match=message):
        voice.stream(TEXT, check_first=True, **options)


def test_speed_stretches_the_melody_and_another_seed_changes_it(trained_voice):
    plain, fast, other = (
        melody(trained_voice.say(HELLO, **options))
        for options in ({"seed": 0}, {"seed": 0, "speed": 1.25}, {"seed": 1})
    )
    assert np.nanmedian(np.abs(fast - plain)) < 0.2
    assert np.nanmedian(np.abs(other - plain)) > 0.5


def test_no_intonation_is_one_pitch_in_all_sentences_and_questions(voice):
    text = "ma so ti. lu he mo la? me."
    for source in (text, voice.say(text, pitch=5, seed=0).prosody):
        f0 = voice.say(source, intonation=0, seed=0).f0
        assert np.ptp(12 * np.log2(f0[f0 > 0])) < 0.05


@pytest.mark.parametrize("path", [PATH, PATH.with_suffix(".onnx")])
def test_less_intonation_gives_a_question_the_level_of_its_statement(path):
    """This export is older than the pull towards the median, so its statements keep their level."""
    voice = Voice.load(path)
    statement, question, full = (
        voice.say(f"ma so ti lu{mark}", intonation=intonation, noise=0).f0
        for mark, intonation in [(".", 0.25), ("?", 0.25), ("?", 1)]
    )
    stated, asked, unscaled = (12 * np.log2(f0[f0 > 0]) for f0 in (statement, question, full))
    np.testing.assert_allclose(asked[:10], stated[:10], atol=0.02)
    np.testing.assert_allclose(asked - asked[0], 0.25 * (unscaled - unscaled[0]), atol=0.02)


def test_the_extension_of_an_export_may_be_in_capitals(tmp_path):
    path = shutil.copy(PATH.with_suffix(".onnx"), tmp_path / "VOICE.ONNX")
    assert Voice.load(path).speakers == ("high", "low")


@pytest.mark.parametrize("semitones", [-3, 3])
def test_formants_move_while_the_pitch_and_the_timing_stay(trained_voice, semitones):
    plain, moved = (trained_voice.say(HELLO, seed=0, formant=x) for x in (0, semitones))
    copy, moved_copy = (trained_voice.resynthesize(plain, formant=x) for x in (0, semitones))
    assert len(moved_copy.audio) == len(plain.audio)
    np.testing.assert_array_equal(moved_copy.f0, copy.f0)
    assert moved.seconds == pytest.approx(plain.seconds, rel=0.01)
    assert np.nanmedian(np.abs(melody(moved) - melody(plain))) < 0.15
    assert envelope_shift(plain, moved) == pytest.approx(semitones, abs=0.7)
    assert envelope_shift(copy, moved_copy) == pytest.approx(semitones, abs=0.7)


def test_formants_in_ssml_and_in_a_prosody_file(voice, tmp_path):
    marked = '<prosody formant="+2st"><voice name="low">ma so</voice></prosody>'
    assert takes(voice, marked, formant=1) == takes(voice, "ma so", speaker="low", formant=3)
    command = ["say", str(PATH), "ma so", "--formant=3", "-o", str(tmp_path / "a.wav")]
    assert main([*command, "--save-prosody", str(tmp_path / "a.json")]) == 0
    saved = Prosody.load(tmp_path / "a.json")
    unmoved = saved.model_copy(update={"formant": 0})
    assert takes(voice, saved) == takes(voice, unmoved, formant=3) != takes(voice, unmoved)
    assert voice.say(saved).seconds == pytest.approx(voice.say(unmoved).seconds, abs=0.02)
