"""Pauses, questions, styles, and the SSML for dialogues."""

import itertools
import shutil

import numpy as np
import pytest
from helpers import ROOT, Project, load, save_perturbed

from sifivits import Prosody, UserError, Voice
from sifivits.cli import main


@pytest.fixture(scope="module")
def voice():
    """It is trained well enough to be silent between words."""
    return Voice.load(ROOT / "tests/stored_a5e4b25/voice.pth")


def gaps(speech):
    return [b.start - a.end for a, b in itertools.pairwise(speech.words)]


def test_pauses_follow_the_structure(voice):
    text = "# ma\n\nso. ti.\n\nlu\n\n* * *\n\n- **he**\n- ma"
    speech = voice.say(text, noise=0)
    assert [word.text for word in speech.words] == ["ma", "so.", "ti.", "lu", "he", "ma"]
    assert gaps(speech) == pytest.approx([1.4, 0.55, 1, 1.4, 1], abs=0.02)
    chosen = voice.say("so. ti.\n\nlu", sentence_pause=0.1, paragraph_pause=3, speed=2, noise=0)
    assert gaps(chosen) == pytest.approx([0.05, 1.5], abs=0.02)
    np.testing.assert_array_equal(np.concatenate(list(voice.stream(iter(text), noise=0))), speech)
    assert voice.say(speech.prosody, noise=0).seconds == pytest.approx(speech.seconds, abs=0.05)


def test_a_question_rises_although_the_corpus_had_none(voice):
    statement, question = (voice.say(f"ma so ti lu{mark}", noise=0).f0 for mark in ".?")
    stated, asked = (12 * np.log2(f0[statement > 0]) for f0 in (statement, question))
    rising = asked[np.flatnonzero(abs(asked - stated) > 0.1)[0] :]
    assert asked[0] == pytest.approx(stated[0], abs=0.1)
    assert (np.diff(rising) > 0).all()
    assert asked[-1] - np.median(stated) > 5.9
    np.testing.assert_array_equal(*(voice.say(f"how ma{x}", noise=0).f0 for x in ".?"))


def test_a_prosody_file_of_format_1_is_read_as_it_was_written(trained, tmp_path):
    literal = Voice.load(trained, normalize=False, skip_unknown=True)
    take = literal.say("*ma* 12 so", noise=0).prosody
    take.format_version, take.pauses = 1, None
    take.save(path := tmp_path / "take.json")
    path.write_text(path.read_text("utf-8").replace("\n  ]", ",\n  ],"), encoding="utf-8")
    for _ in range(2):  # and again after it is saved in today's format
        speech = Voice.load(trained).say(Prosody.load(path))
        assert speech.words[0].text == "*ma*"
        speech.prosody.save(path)


def test_a_dialogue_with_volume_and_emphasis(voice):
    ssml = '<!DOCTYPE speak PUBLIC "a" "b"><speak>ma.<voice name="low">ma.</voice></speak>'
    first, second = (chunk.f0[chunk.f0 > 0] for chunk in voice.stream(ssml, noise=0))
    assert np.median(second) / np.median(first) == pytest.approx(2 ** (-7 / 12), rel=0.1)
    plain, soft, stressed = (
        voice.say(text, noise=0)
        for text in ("ma", '<prosody volume="-6dB">ma</prosody>', "<emphasis>ma</emphasis>")
    )
    np.testing.assert_allclose(soft.audio, 0.5012 * plain.audio, atol=1e-4)
    assert stressed.seconds > plain.seconds
    assert stressed.f0.max() > 1.08 * plain.f0.max()
    assert np.abs(voice.say('<prosody volume="+24dB">ma</prosody>').audio).max() <= 1


@pytest.mark.parametrize(
    ("markup", "words"),
    [
        ('<say-as interpret-as="characters">Ab12</say-as>', "A-B one two"),
        ('<say-as interpret-as="cardinal">1984</say-as>', "one thousand nine hundred eighty-four"),
        ('<say-as interpret-as="ordinal">3</say-as>', "third"),
        ('<say-as interpret-as="date" format="dm">12/3</say-as>', "the twelfth of March"),
        ('<say-as interpret-as="telephone">12-3</say-as>', "one two, three"),
        ('<say-as interpret-as="telephone">12-cats</say-as>', "one two, cats"),
        ('<sub alias="ma so">W3C</sub> <sub alias="ma so">X</sub>', "ma so ma so"),
    ],
)
def test_say_as_and_sub(voice, markup, words):
    assert voice.normalize(markup) == words


def test_styles_are_learnt_apart_from_speakers_and_scale(filelist, tmp_path):
    path = shutil.copytree(filelist.parent, tmp_path / "corpus") / filelist.name
    rows = zip(path.read_text("utf-8").splitlines(), itertools.cycle(["sad", "", "angry"]))
    path.write_text("\n".join(["path|speaker|text|emotion", *map("|".join, rows)]), "utf-8")
    project = Project(tmp_path / "logs", path)
    run = project.train("train.save_interval=1")
    before, after = (load(run, "G", step)["model"]["embeddings.styles.weight"] for step in (1, 2))
    assert (before != after).any(1).all()
    voice = Voice.load(save_perturbed(run, 2, tmp_path / "G.pth"))
    assert (voice.speakers, voice.styles[0], len(voice.styles)) == (("high", "low"), "neutral", 3)
    plain, none, sad = (
        voice.say("ma so", noise=0, **options).audio
        for options in ({}, {"style": "sad", "style_strength": 0}, {"style": "sad"})
    )
    np.testing.assert_array_equal(plain, none)
    assert not np.array_equal(plain, sad)
    np.testing.assert_array_equal(voice.say('<voice style="sad">ma so</voice>', noise=0), sad)
    with pytest.raises(UserError, match="Did you mean angry"):
        voice.say("ma", style="angri")
    plain_corpus = [f"finetune.base={run}", f"data.train={filelist}"]
    assert Voice.load(project.train(*plain_corpus, name="tuned")).styles == ()


def test_a_folder_can_name_a_style(project, filelist, tmp_path):
    for index, style in enumerate(["calm", "calm", "calm", "loud"]):
        (folder := tmp_path / "corpus" / style).mkdir(parents=True, exist_ok=True)
        shutil.copy(filelist.parent / f"wavs/00{index}.wav", folder / f"{index}.wav")
        (folder / f"{index}.txt").write_text("ma so", encoding="utf-8")
    voice = project.setup(f"data.train={folder.parent}", "data.style_folders=true").voice
    assert (voice.speakers, voice.config.model.styles) == (["default"], ("calm", "loud"))


def test_symbols_shows_the_normalised_text(capsys):
    assert main(["symbols", "cpu", "It is $5."]) == 0
    assert capsys.readouterr().out.startswith("# It is five dollars.\nIt ")
    assert main(["symbols", "cpu", "It is $5.", "--no-normalize"]) == 0
    assert "dˈɑːlɚ fˈaɪv" in " ".join(capsys.readouterr().out.split()).replace("$5. ", "")
    assert main(["symbols", "cpu", "汤烫"]) == 0
    assert capsys.readouterr().out == "汤  t:1 ang:1\n烫  t:4 ang:4\n"
