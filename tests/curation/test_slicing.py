"""Each word is a tone of its own pitch, so that a small model can hear it."""

import csv
import json
import re

import numpy as np
import pytest
import soundfile

from sifivits import UserError
from sifivits.cli import main
from sifivits.curation import packing, pauses, slicing
from sifivits.curation.letters import unmatched_word
from sifivits.curation.script import Script
from sifivits.curation.script_files import read_script
from sifivits.curation.transcription import group_by_pauses
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.metrics.asr import AsrWord

RATE, WORD = 16000, 4000
LINES = [
    "The old miller paid $5 for a lantern.",
    "Nobody in the village knew why.",
    "This line is never read aloud.",
    "He carried it up the hill, and waited for the night.",
    "Yes.",
]
SPOKEN = [
    "welcome to this little recording",
    "the old miller paid five dollars for a lantern",
    "nobody in the village knew why",
    "he carried it",
    "nobody in the village knew why",
    "he carried it up the hill",
    "and waited for the night",
    "yes",
]
VOCABULARY = sorted(set(" ".join(SPOKEN).split()))


class ToneRecogniser:
    name, language, calls = "tones", "en", 0
    counts_words, is_whisper = True, False

    def __init__(self, *_, **__):
        pass

    def words(self, wave, rate):
        ToneRecogniser.calls += 1
        return [AsrWord(f" {word}", at / rate, (at + WORD) / rate, 1.0) for word, at in hear(wave)]


def hear(wave):
    at = 0
    while len(loud := np.flatnonzero(np.abs(wave[at:]) > 0.1)) > WORD / 2:
        at += int(loud[0])
        hertz = np.abs(np.fft.rfft(wave[at : at + WORD], RATE)).argmax()
        yield VOCABULARY[round((hertz - 300) / 50)], at
        at += WORD


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setattr(slicing, "AsrModel", ToneRecogniser)
    monkeypatch.setattr(slicing, "has_music", lambda *_: False)
    monkeypatch.setattr(slicing, "SpeakerEncoder", lambda **_: None)
    monkeypatch.setattr(slicing, "diarize", lambda _path, pieces, *_: pieces)
    parts = []
    for interval in SPOKEN:
        hertz = [300 + 50 * VOCABULARY.index(word) for word in interval.split()]
        parts += [
            np.zeros(RATE // 2),
            *(np.cos(2 * np.pi * x * np.arange(WORD) / RATE) for x in hertz),
        ]
    wave = 0.5 * np.concatenate([*parts, np.zeros(RATE)])
    noise = 0.003 * np.random.default_rng(0).standard_normal(len(wave))
    soundfile.write(tmp_path / "long.wav", wave + noise, RATE)
    (tmp_path / "script.md").write_text(" ".join(LINES).replace("old", "**old**"), encoding="utf-8")
    return ["slice", f"{tmp_path}/long.wav", "-o", f"{tmp_path}/out", "--language", "en"]


def clips_in(folder):
    records = list(map(json.loads, (folder / "segments.jsonl").read_bytes().splitlines()))
    for record in records:
        record["heard"] = " ".join(x for x, _ in hear(soundfile.read(folder / record["path"])[0]))
    return records


def test_a_script_keeps_its_spelling_and_the_last_take(command, tmp_path, capsys):
    command += ["--text", f"{tmp_path}/script.md"]
    assert main(command) == 0
    clips = clips_in(out := tmp_path / "out")
    assert [clip["text"] for clip in clips] == [LINES[0], f"{LINES[1]} {LINES[3]} Yes."]
    assert [clip["heard"] for clip in clips] == [SPOKEN[1], " ".join(SPOKEN[4:])]
    report = (out / "left_out.txt").read_text(encoding="utf-8")
    assert re.findall(": (.*)", report) == [SPOKEN[0], SPOKEN[2], SPOKEN[3], LINES[2]]

    calls = ToneRecogniser.calls
    assert main(command) == 0
    assert (ToneRecogniser.calls, clips_in(out)) == (calls, clips)
    assert main(["say", "builtin:en", "Hello.", "-o", str(out / clips[0]["path"])]) == 2
    assert "is not audio that sifivits wrote" in capsys.readouterr().err


def test_slicing_again_keeps_every_clip_and_correction(command, tmp_path):
    out, script = tmp_path / "out", tmp_path / "part.txt"
    script.write_text(" ".join(LINES[:2]), encoding="utf-8")
    assert main([*command, "--text", str(script)]) == 0
    first, corrected = clips_in(out), f"{clips_in(out)[0]['path']}|My\u2028correction."
    (out / "metadata.csv").write_text(corrected, encoding="utf-8-sig")
    script.write_text(" ".join(LINES[2:]), encoding="utf-8")
    assert main([*command, "--text", str(script)]) == 0
    kept, added = clips_in(out)[: len(first)], clips_in(out)[len(first) :]
    assert (kept, bool(added)) == (first, True)
    *rows, _ = (out / "metadata.csv").read_text(encoding="utf-8").split("\n")
    assert rows == [corrected, *(f"{clip['path']}|{clip['text']}" for clip in added)]


def test_only_the_lists_of_slice_are_added_to_and_a_users_note_stays(command, tmp_path, capsys):
    (out := tmp_path / "out").mkdir()
    (out / "metadata.csv").write_text("mine.wav|My own list.", encoding="utf-8")
    assert main(command) == 2
    (out / "metadata.csv").unlink()
    assert main([*command, "--text", f"{tmp_path}/script.md"]) == 0
    with (out / "left_out.txt").open("a", encoding="utf-8") as file:
        file.write("Record these again.\n")
    assert main(command) == 0
    notes = (out / "left_out.txt").read_text(encoding="utf-8")
    assert ("Record these again." in notes, LINES[2] in notes) == (True, False)
    (out / "segments.jsonl").write_text('{"path": "a.flac"}', encoding="utf-8")
    assert main(command) == 2
    assert "has a line that slice did not write" in capsys.readouterr().err


def test_vtt_with_tabs_classes_ruby_and_a_repeated_line(tmp_path):
    cues = ["<c.bg-red>No.</c>", "No.", "<ruby>Go<rt>goh</rt></ruby> on."]
    blocks = (f"00:0{i}.000\t-->\t00:0{i}.900\n{cue}" for i, cue in enumerate(cues))
    (tmp_path / "a.vtt").write_text("\n\n".join(["WEBVTT", *blocks]), encoding="utf-8")
    assert read_script(tmp_path / "a.vtt") == "No. No. Go on."


def test_without_a_script_each_clip_has_its_own_words(command, tmp_path):
    assert main(command) == 0
    clips = clips_in(tmp_path / "out")
    assert " ".join(clip["text"] for clip in clips) == " ".join(SPOKEN)
    assert all(x["text"] == x["heard"] and 2 <= x["end"] - x["start"] <= 15.5 for x in clips)


def test_cutting_a_stream_equals_cutting_the_whole(command):
    path, intervals = slicing.Path(command[1]), [(0, 0.01), (0.01, 0.5), (3, 3.1), (9, 99)]
    whole = soundfile.read(path)[0]
    for (start, end), wave in zip(intervals, pauses.cut(path, RATE, intervals), strict=True):
        np.testing.assert_allclose(wave, whole[round(start * RATE) : round(end * RATE)], atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>It is\r\nlate,</i>\r\n\r\n"
        "2\r\n00:00:03,000 --> 00:00:04,000\r\n- José.\r\n",
        "WEBVTT\n\nNOTE a remark\n\n00:01.000 --> 00:02.000 line:0\n<v Ann>It is late,\n\n"
        "second cue\n00:03.000 --> 00:04.000\nJos&eacute;.\n",
        "1\n\n0:00:01 -> 0:00:02\n\nANN: It is late, [laughs]\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\nIt is late,\n>> José.\n",
    ],
)
def test_subtitles_are_read_as_their_words(text, tmp_path):
    (tmp_path / "a.txt").write_text(text, encoding="utf-16", newline="")
    [cut] = cuts_of(Script(read_script(tmp_path / "a.txt"), "en"), ["it is late jose"])
    assert cut.text == "It is late, José."


def test_a_word_that_was_not_read_is_found_and_long_sentences_are_split():
    script = Script("I did not want to go there. " + "and so on " * 100, "en")
    words = ["i", "did", "not", "want", "to", "go", "there"]
    assert unmatched_word(words, "ididwanttogothere") == 2
    assert unmatched_word(words, "ididnutwanttogothere") is None
    assert max(map(len, script.sentences)) <= 240


def test_another_recording_under_the_same_name_keeps_the_earlier_clips(command, tmp_path, caplog):
    assert main([*command, "--text", f"{tmp_path}/script.md"]) == 0
    first = clips_in(out := tmp_path / "out")
    wave, _ = soundfile.read(command[1])
    soundfile.write(command[1], 0.9 * wave, RATE)
    assert main(command) == 0
    assert clips_in(out)[: len(first)] == first != clips_in(out)
    assert "has changed since it was sliced" in caplog.text
    assert LINES[2] in (out / "left_out.txt").read_text(encoding="utf-8")


def cuts_of(script, phrases):
    """Each phrase is heard rightly, and has a pause after it."""
    words, intervals, time = [], [], 1.0
    for phrase in phrases:
        start = time
        for word in phrase.split():
            words.append(AsrWord(f" {word}", time, time := time + 0.07 * len(word), 1.0))
        intervals.append((start, time))
        time += 0.7
    pieces, _ = packing.scripted_pieces(group_by_pauses(words, intervals), script, "en")
    return packing.pack(pieces, intervals)


PROMPTS = [
    "The miller walked slowly to the house at the end of the road",
    "Nobody in the village knew why he had gone there",
    "A lantern was burning in the window until the morning",
    "His daughter found the gate open when she woke",
]


@pytest.mark.parametrize(
    ("read", "warning"),
    [
        ("walked slowly", ""),
        ("walked very slowly", "the word 'very' was heard, but is not in the script"),
        ("walked", "the word 'slowly' was not heard"),
        ("raced quickly", "it was heard as 'the miller raced quickly to"),
    ],
)
def test_a_small_misreading_makes_a_clip_doubtful(read, warning):
    phrases = [PROMPTS[0].replace("walked slowly", read), *PROMPTS[1:]]
    first, *others = cuts_of(Script(". ".join(PROMPTS) + ".", "en"), phrases)
    assert first.warning.startswith(warning)
    assert bool(first.warning) == bool(warning)
    assert [cut.warning for cut in others] == [""] * 3


@pytest.mark.parametrize(
    "form", ["{text}", "{n}\t{text}", "{n}. {text}", "take_{n}.wav|{text}", "{text};take_{n}"]
)
def test_a_prompt_sheet_has_a_sentence_on_each_line(form, tmp_path):
    lines = (form.format(n=n, text=text) for n, text in enumerate(PROMPTS, start=1))
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    read = [PROMPTS[0], *PROMPTS[2:]]
    assert [
        cut.text for cut in cuts_of(Script(read_script(tmp_path / "a.txt"), "en"), read)
    ] == read


@pytest.mark.parametrize("delimiter", "|\t,;")
@pytest.mark.parametrize("columns", [2, 3])
def test_a_prompt_sheet_from_a_spreadsheet_gives_only_its_texts(delimiter, columns, tmp_path):
    texts = ['She said "no", and left.', "It cost 1,250 dollars; or more.", *PROMPTS]
    rows = [["name", "text", "notes"], *([f"a_{n}", x, "slow"] for n, x in enumerate(texts))]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(row[:columns] for row in rows)
    assert Script(read_script(tmp_path / "a.csv"), "en").sentences == texts


def test_a_prompt_sheet_with_unclear_columns_is_refused(tmp_path):
    lines = (f"a_{n}|{text}|Read this slowly" for n, text in enumerate(PROMPTS))
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(UserError, match="not clear which one was read aloud"):
        read_script(tmp_path / "a.txt")


def test_a_folder_stands_for_its_files_and_those_of_linked_folders(tmp_path):
    for name in ("in/album.wav/a.wav", "in/._a.wav", "far/b.mp3"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/link").symlink_to(tmp_path / "far")
    assert [path.name for path in slicing.recordings_in([tmp_path / "in"])] == ["a.wav", "b.mp3"]


def test_a_break_keeps_its_speech_and_its_clicks_join_no_clip():
    levels = np.random.default_rng(0).normal(-60, 1, 18000).astype(np.float32)
    spoken = [*((start, start + 3) for start in range(1, 52, 4)), (59, 60.5), (90, 91), (121, 170)]
    for start, end in [*spoken, (70, 70.1), (95, 95.1), (170.2, 170.3)]:
        levels[round(100 * start) : round(100 * end)] = -20
    intervals = pauses.speech_intervals(levels)
    groups = group_by_pauses([AsrWord(" a", start, end, 1.0) for start, end in spoken], intervals)
    found = [(intervals[group.first][0], intervals[group.last][1]) for group in groups]
    np.testing.assert_allclose(found, [*spoken[:-1], (121, 170.3)])


@pytest.mark.parametrize(
    ("written", "read", "kept"),
    [
        ("It was late.[12] We left.", "it was late we left", "It was late. We left."),
        ("It was late.2 We left.*", "it was late we left", "It was late. We left."),
        ("It was late.² We left†.", "it was late we left", "It was late. We left."),
        ("(coughs) It was [a door slams] very late.", "it was very late", "It was very late."),
        ("It was (so he said) very late.", "it was so he said very late", None),
        ("*sighs* It was *very* late. *He leaves.*", "it was very late", "It was very late."),
        ("It was *laughs loudly* **very** late.*", "it was very late", "It was very late."),
        ("Lee *softly*: It was *not* late.", "it was not late", "It was not late."),
        ("Dr. Lee (softly): It was very late.", "it was very late", "It was very late."),
        ("Warning: it was very late.", "warning it was very late", None),
        ("It was ex-\ntremely late.", "it was extremely late", "It was extremely late."),
        ("So well-\nfed, so well-fed.", "so well fed so well fed", "So well-fed, so well-fed."),
    ],
)
def test_only_what_was_spoken_stays_in_a_transcript(written, read, kept, tmp_path):
    (tmp_path / "a.txt").write_text(written, encoding="utf-8")
    [cut] = cuts_of(Script(read_script(tmp_path / "a.txt"), "en"), [read])
    assert (cut.text, cut.warning, cut.speaker) == (kept or written, "", "")


@pytest.mark.parametrize(
    "form",
    [
        "{name}: {text}",
        "**{name}:** {text} —",
        "  [{name}] : {text}.",
        "{name} - {text}.",
        "00:0{n}:02 {name}:{text}.",
        "{name} {n}:03\n{text}.\n",
        "{n}:04\n{name}: {text}",
        "    {upper}\n{text}.\n",
        "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{upper}: {text},\n",
        "00:0{n}.000 --> 00:0{n}.900\n<v {name}>{text}.\n",
    ],
)
def test_labels_name_the_speakers(form, tmp_path):
    turns = list(zip(["Al", "Mr Ito", "Al", "Al"], PROMPTS, strict=True))
    lines = (form.format(n=n, name=x, upper=x.upper(), text=y) for n, (x, y) in enumerate(turns))
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    cuts = cuts_of(Script(read_script(tmp_path / "a.txt"), "en"), PROMPTS)
    assert [(cut.speaker.title(), cut.text.rstrip(".,— ")) for cut in cuts] == turns


def test_a_colon_in_a_turn_is_no_speaker():
    text = "Al: {}. The plan: we go home. {}.\nBo: {}.\nAL: {}.".format(*PROMPTS)
    assert [cut.speaker for cut in cuts_of(Script(text, "en"), PROMPTS)] == ["Al", "Al", "Bo", "Al"]


@pytest.mark.parametrize(
    ("form", "speaker"),
    [
        ("{path}|{text}", "default"),
        ("path|text\n{path}|{text}", "default"),
        ("{path}|eve|{text}", "eve"),
        ('file_name,speaker,text\n{path},eve,"{text}"', "eve"),
        ("{path}\t{text}", "default"),
    ],
)
def test_a_dialogue_is_added_to_a_list_in_the_users_form(command, tmp_path, form, speaker):
    script, filelist = tmp_path / "part.txt", tmp_path / "out/metadata.csv"
    script.write_text(LINES[0], encoding="utf-8")
    assert main([*command, "--text", str(script)]) == 0
    filelist.write_text(form.format(**clips_in(tmp_path / "out")[0]), encoding="utf-8")
    script.write_text(f"Ida: {LINES[1]}\nTom: {LINES[3]}\nIda: Yes.", encoding="utf-8")
    for name in (speaker, "default"):  # a deleted list is written again
        assert main([*command, "--text", str(script)]) == 0
        rows = [(row.speaker, row.text) for row in read_filelist(filelist).rows]
        assert rows == [(name, LINES[0]), ("Ida", LINES[1]), ("Tom", LINES[3]), ("Ida", "Yes.")]
        filelist.unlink()


def test_a_folder_is_sliced_without_its_silent_files_and_its_own_clips(command, tmp_path):
    soundfile.write(tmp_path / "a_silent.wav", np.zeros(RATE), RATE)
    command[1] = str(tmp_path)
    for _ in range(2):
        assert main(command) == 0
        assert " ".join(clip["text"] for clip in clips_in(tmp_path / "out")) == " ".join(SPOKEN)
    assert "a_silent.wav is silent" in (tmp_path / "out/left_out.txt").read_text(encoding="utf-8")
    command[1] = str(tmp_path / "a_silent.wav")
    assert main(command) == 2
