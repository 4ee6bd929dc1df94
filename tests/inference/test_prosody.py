"""What the vocoder is asked for. `test_demo_learns.py` measures whether it obeys."""

import json
import re

import numpy as np
import pytest
import soundfile

from sifivits import Prosody, UserError, Voice
from sifivits.cli import main
from sifivits.inference.backends.base import SynthesisResult
from sifivits.inference.postprocessing import trim_edges
from sifivits.text.segments import split_text
from sifivits.text.ssml import Break, Markup

FRAME = 0.016
TEXT = "ma so ti lu"


@pytest.fixture(scope="module")
def voice(perturbed):
    return Voice.load(perturbed)


def semitones(speech):
    return 12 * np.log2(np.where(speech.f0 > 0, speech.f0, np.nan))


def frames_of(word):
    return slice(int(np.ceil(word.start / FRAME)) + 2, int(word.end / FRAME) - 2)


@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_intonation_scales_the_spread_and_less_of_it_nears_the_median(voice, factor):
    plain, changed = (semitones(voice.say(TEXT, intonation=x, seed=0)) for x in (1, factor))
    assert np.nanstd(plain) > 0.1
    assert np.nanstd(changed) == pytest.approx(factor * np.nanstd(plain), abs=1e-3)
    median = 12 * np.log2(voice._metadata.median_f0[voice.speakers[0]])
    level = median + min(factor, 1) * (np.nanmean(plain) - median)
    assert np.nanmean(changed) == pytest.approx(level, abs=0.01)


def test_ssml_shifts_only_its_words(voice):
    marked = '<speak>ma <prosody pitch="+4st">so <prosody pitch="-50%">ti</prosody></prosody> lu'
    plain, shifted = (voice.say(x, seed=0, speed=0.3) for x in (TEXT, f"{marked}</speak>"))
    assert shifted.words == plain.words
    change = semitones(shifted) - semitones(plain)
    found = [np.nanmedian(change[frames_of(word)]) for word in plain.words]
    np.testing.assert_allclose(found, [0, 4, -8, 0], atol=0.01)


def test_ssml_slows_only_its_words(voice):
    texts = ("ma masotilu he", 'ma <prosody rate="50%">masotilu</prosody> he')
    plain, slow = (
        [w.end - w.start for w in voice.say(x, noise=0, speed=0.25).words] for x in texts
    )
    np.testing.assert_allclose(np.divide(slow, plain), [1, 2, 1], rtol=0.1)


@pytest.mark.parametrize(
    "text", ['ma <break time="500ms"/> so', 'ma.<break time=".3s"/> <break time="200ms"/>so']
)
@pytest.mark.parametrize("speed", [0.5, 2])
def test_a_break_is_exact_silence_between_its_words(voice, text, speed):
    speech = voice.say(text, speed=speed, seed=0)
    first, second = speech.words
    assert second.start - first.end == pytest.approx(0.5, abs=FRAME)
    assert np.diff(np.flatnonzero(speech.audio)).max() / 16000 == pytest.approx(0.5, abs=FRAME)
    assert not speech.audio[round(first.end * 16000) : round(second.start * 16000)].any()


@pytest.mark.parametrize("cut", [True, False])
def test_the_silence_around_a_word_is_found_to_the_block(cut):
    audio = np.random.default_rng(0).normal(0, 1e-4, 40 * 256).astype(np.float32)
    audio[3200:6400] *= 1000
    audio[:64] *= 1000  # a click, too far from the word to count
    take = SynthesisResult(audio, np.array([12, 2, 10, 2, 14]), np.zeros(40, np.float32))
    found = trim_edges(take, ["a"], 16000, cut_start=cut, cut_end=cut)
    assert found.boundaries.tolist() == [[0, 3200] if cut else [13 * 256, 25 * 256]]
    assert len(found.audio) - found.trailing_silence == (3200 if cut else 6400)
    assert len(found.audio) == 256 * len(found.f0)


def test_a_break_that_arrives_late_counts_the_silence_before_it(voice, monkeypatch):
    monkeypatch.setattr(
        "sifivits.inference.postprocessing._speech_range", lambda audio, *_: (0, len(audio) - 512)
    )
    parts = ["ma so.\n", '<break time="500ms"/> ti']
    late, whole = (np.concatenate(list(voice.stream(x, noise=0))) for x in (parts, "".join(parts)))
    assert len(late) == len(whole)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Use <break> in R&D", ["Use <break> in R&D"]),
        ("R&D &amp; 1 < 2<break/>b", ["R&D & 1 < 2", 0.4, "b"]),
        ('a<break strength="none"/>b<break time="0s"/>c', ["a b", 0, "c"]),
        ('"a<break/>", b <break/> .NET', ['"a",', 0.4, "b", 0.4, ".NET"]),
    ],
)
def test_what_is_markup_and_where_marks_go(text, expected):
    assert [part[0] for part in split_text(text)] == expected


def test_ssml_structure(voice):
    text = """<?xml version="1.0"?>
        <speak version="1.1" xmlns="http://www.w3.org/2001/10/synthesis" xml:lang="de"><!-- no -->
        <p><s>a &amp;\u200b <prosody rate="+50%" pitch="low">b</prosody></s><s>c<break/>, d</s></p>
        </speak>"""
    first, second, pause, third = split_text(text)
    assert (first.text, second.text, pause, third.text) == ("a & b", "c,", Break(0.4), "d")
    assert (first.markup[2], first.markup[4], first.language) == (Markup(), Markup(-3, 1.5), "de")
    assert [(x.after_break, x.before_break) for x in (first, second, third)] == [
        (False, False),
        (False, True),
        (True, False),
    ]
    said = voice.say('ma <phoneme alphabet="ipa" ph="so">sew</phoneme>', noise=0)
    np.testing.assert_array_equal(said, voice.say("ma so", noise=0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<speak>ma\n<audio>so</audio></speak>", "line 2: <audio> is not supported"),
        ('<prosody range="high">ma</prosody>', "range is not supported"),
        ('<prosody pitch="+20Hz">ma</prosody>', "write +2st"),
        ('<prosody pitch="+40st">ma</prosody>', "With the SSML, pitch is 40"),
        ('<prosody rate="0">ma</prosody>', "write 80%"),
        ('ma <break time="500"/>', "write 500ms"),
        ('ma <break time="61s"/>', "up to 60s"),
        ("<speak>ma & so</speak>", "write & as &amp;"),
        ("<speak>ma", "Close every tag"),
        ('<phoneme alphabet="x-sampa" ph="a">ma</phoneme>', "x-sampa"),
        ("<speak><phoneme>ma</phoneme></speak>", "needs its pronunciation"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e "ma">]><speak>&e;</speak>', "line 1"),
        ('<speak xml:lang="de">ma</speak>', "not trained on 'de'"),
        ('ma <Break time="1s"/>', "<Break> is not supported"),
        ("<speak>ma</speak><speak>so</speak>", "second <speak>"),
        ("<speak><break/></speak>", "no text"),
    ],
)
def test_ssml_mistakes(voice, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        voice.say(text)


def test_a_saved_take_is_spoken_again(perturbed, tmp_path):
    text = 'ma <prosody pitch="high" rate="slow">so</prosody>. ti <break/> lu'
    say = ["say", str(perturbed), "--seed", "3", "-o"]
    first = [f"{tmp_path}/a.wav", text, "--pitch", "2", "--speed", "0.7"]
    assert main([*say, *first, "--save-prosody", f"{tmp_path}/take.json"]) == 0
    assert main([*say, f"{tmp_path}/b.wav", "--prosody", f"{tmp_path}/take.json"]) == 0
    one, other = (soundfile.read(tmp_path / name)[0] for name in ("a.wav", "b.wav"))
    assert np.std(one - other) < 0.02 * np.std(one)


def test_edits_are_followed_and_flags_come_on_top(voice):
    prosody = voice.say("ma", noise=0).prosody
    notes = [(0.032, 0), (0.064, [100, 400]), (0.08, [200, 0]), (0.016, [0])]
    for note, (seconds, f0) in zip(prosody.phrases[0], notes, strict=True):
        note.seconds, note.f0 = seconds, f0
    expected = np.array([0, 0, 100, 141.42, 282.84, 400, 200, 200, 0, 0, 0, 0])
    np.testing.assert_allclose(voice.say(prosody).f0, expected, rtol=1e-3)
    np.testing.assert_allclose(voice.say(prosody, pitch=12).f0, 2 * expected, rtol=1e-3)
    assert len(voice.say(prosody, speed=0.5).f0) == 24
    assert voice.say(prosody, pitch=36, intonation=4).f0.max() > 8000


def test_one_number_holds_a_note_and_keeps_the_voicing(voice):
    plain = voice.say(TEXT, noise=0)
    for note in plain.prosody.phrases[0]:
        note.f0 = 330
    held = voice.say(plain.prosody, noise=0)
    assert plain.f0.any()
    np.testing.assert_allclose(held.f0, 330 * (plain.f0 > 0), rtol=1e-3)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x["phrases"][0][1].update(seconds=-1), "phrase 1, symbol 2, seconds"),
        (lambda x: x["phrases"][0][1].update(f0=[100, -5]), "symbol 2, f0: Input should be great"),
        (lambda x: x["phrases"][0][1].update(f0=-5), "symbol 2, f0: Input should be great"),
        (lambda x: x["phrases"][0][1].update(f0=1.5), "Give Hz"),
        (lambda x: x["phrases"][0][1].update(pitch=1), "symbol 2, pitch: Extra"),
        (lambda x: x["phrases"][0][1].update(seconds=500), "the limit is 180"),
        (lambda x: x["phrases"][0].pop(), "symbol 4 of phrase 1 is missing"),
        (lambda x: x.update(text="mo"), "symbol 3 of phrase 1 is 'a'"),
        (lambda x: x.update(text="ma. ma"), "has 1 phrase, but its text has more"),
        (lambda x: x.update(phrases=x["phrases"] * 2), "has 2 phrases, but its text has only 1"),
        (lambda x: x.update(format_version=4), "Upgrade"),
    ],
)
def test_mistakes_in_a_file(voice, tmp_path, edit, message):
    voice.say("ma").prosody.save(path := tmp_path / "take.json")
    edit(tree := json.loads(path.read_bytes()))
    path.write_text(json.dumps(tree), encoding="utf-8")
    with pytest.raises(UserError, match=message):
        voice.say(Prosody.load(path))


def test_a_recording_gives_its_length_and_pitch(perturbed, voice, filelist, tmp_path):
    recording = filelist.parent / "wavs" / "000.wav"
    followed = voice.say(voice.prosody_of(recording, "ma. so ti"), noise=0)
    np.testing.assert_allclose(followed.f0, voice.convert(recording, pitch=0).f0, rtol=1e-3)
    line = ["say", str(perturbed), "ma. so ti", "--noise", "0", "--follow", str(recording)]
    assert main([*line, "-o", f"{tmp_path}/a.wav"]) == 0
    np.testing.assert_allclose(soundfile.read(tmp_path / "a.wav")[0], followed, atol=1e-4)
    with pytest.raises(UserError, match="the text needs at least"):
        voice.prosody_of(recording, "ma " * 50)
    with pytest.raises(UserError, match="does nothing when a recording is followed"):
        voice.prosody_of(recording, '<prosody rate="slow">ma</prosody>')
