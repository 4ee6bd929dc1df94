"""The layouts of public corpora, read from their root folders."""

import json
from pathlib import Path

import pytest

from sifivits import UserError
from sifivits.config.schema import DataConfig
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist, read_recordings
from sifivits.data_utils.filelists.sources import read_corpora
from sifivits.text.detection import are_phonemes
from sifivits.text.frontends.plain import guess_phoneme_style
from sifivits.text.phonemizer import Phonemizer

ONE, TWO = "Yes, it is.", "No, not at all."
NEMO = [
    {"audio_filepath": f"/gone/{name}.wav", "text": "5", "normalized_text": text, "speaker": name}
    for name, text in (("a", ONE), ("b", TWO))
]
# Each layout has the clip `a` by the first speaker, and `b` by the second.
LAYOUTS = {
    "common voice": {
        "validated.tsv": f"client_id\tpath\tsentence\na\ta.mp3\t{ONE}\nb\tb.mp3\t{TWO}",
        "invalidated.tsv": "path\tsentence\nc.mp3\tNo.",
        **dict.fromkeys(["clips/a.mp3", "clips/b.mp3", "clips/c.mp3"]),
    },
    "vctk": {
        **{"txt/a/a_1.txt": ONE, "txt/b/b_1.txt": TWO, "speaker-info.txt": "ID AGE"},
        **dict.fromkeys(["w/a/a_1_mic1.flac", "w/a/a_1_mic2.flac", "w/b/b_1_mic1.flac"]),
    },
    "libritts": {
        **{"dev/a/7/a_7.normalized.txt": ONE, "dev/a/7/a_7.original.txt": "5"},
        **{"test/b/7/b_7.normalized.txt": TWO, "dev/a/7/a_7.trans.tsv": "a_7\t5\t5"},
        **dict.fromkeys(["dev/a/7/a_7.wav", "test/b/7/b_7.wav"]),
    },
    "m-ailabs": {
        "by_book/female/a/book/metadata.csv": f"a|{ONE}|{ONE}",
        "by_book/male/b/book/metadata.csv": f"b|{TWO}|{TWO}",
        **dict.fromkeys(["by_book/female/a/book/wavs/a.wav", "by_book/male/b/book/wavs/b.wav"]),
    },
    "jvs": {
        **{"a/set/transcripts_utf8.txt": f"1:{ONE}", "b/set/transcripts_utf8.txt": f"1:{TWO}"},
        **dict.fromkeys(["a/set/wav24kHz16bit/1.wav", "b/set/wav24kHz16bit/1.wav"]),
    },
    "speakers below one folder": {
        **{"audio/a/1.txt": ONE, "audio/b/1.txt": TWO},
        **dict.fromkeys(["audio/a/1.wav", "audio/b/1.wav"]),
    },
    "two folders for each speaker": {
        **{"a/txt/1.txt": ONE, "b/txt/2.txt": TWO},
        **dict.fromkeys(["a/wav/1.wav", "b/wav/2.wav"]),
    },
    "kaldi": {
        **{"data/train/text": f"u1 {ONE}\nu2 {TWO}", "data/train/utt2spk": "u1 a\nu2 b"},
        "data/train/wav.scp": "u1 audio/a.wav\nu2 /gone/b.wav",
        **dict.fromkeys(["audio/a.wav", "audio/b.wav"]),
    },
    "nemo": {"manifest.json": "\n".join(map(json.dumps, NEMO)), "x/a.wav": None, "x/b.wav": None},
    "gpt-sovits": {
        "my.list": f"D:\\x\\a.wav|a|EN|{ONE}\nD:\\x\\b.wav|b|EN|{TWO}",
        **dict.fromkeys(["x/a.wav", "x/b.wav", "y/a.wav"]),
    },
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text or "", encoding="utf-8")
    return folder


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_with_speakers(name, tmp_path):
    filelist = read_filelist(write(tmp_path, LAYOUTS[name]))
    assert [(row.speaker, row.text) for row in filelist.rows] == [("a", ONE), ("b", TWO)]
    for row in filelist.rows:
        path = str(find_audio(row.path, row.filelist).relative_to(tmp_path))
        assert f"/{row.speaker}" in f"/{path}"
        assert not any(wrong in path for wrong in ("mic2", "y/"))
    assert not filelist.skipped


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        (f'( a "{ONE}" )\n( b "{TWO}" )', ["default"] * 2),
        (f"a|{ONE}|11\nb|{TWO}|15", ["default"] * 2),
        (f"a|{ONE}|3\nb|{TWO}|3", ["3", "3"]),
        (f"a|x|[EN]{ONE}[EN]\nb|x|[EN]{TWO}[EN]", ["x", "x"]),
        (f"a||EN|{ONE}\nb||EN|{TWO}", ["default"] * 2),
    ],
)
def test_the_text_is_found_in_its_column(text, speakers, tmp_path):
    rows = read_filelist(write(tmp_path, {"list.txt": text}) / "list.txt").rows
    assert [(row.text, row.speaker) for row in rows] == list(zip((ONE, TWO), speakers, strict=True))
    assert rows[0].language == ("EN" if "EN" in text else None)


def test_following_the_advice_never_makes_a_name_the_text(tmp_path):
    path = write(tmp_path, {"list.txt": f"a|{ONE}|ann\nb|{TWO}|bo"}) / "list.txt"
    for list_format in ("auto", "ljspeech"):
        with pytest.raises(UserError, match=r"'a\|Yes, it is.\|ann'.*styletts2"):
            read_filelist(path, list_format)
    assert read_filelist(path, "styletts2").rows[1].speaker == "bo"


def test_a_name_in_two_folders_needs_audio_dir_and_clips_can_be_excluded(tmp_path, caplog):
    files = dict.fromkeys(f"{folder}/{name}.wav" for folder in ("raw", "clean") for name in "abc")
    write(
        tmp_path, files | {"l.csv": "a|One.\nb|Two.\nc|Three.", "bad": "clean/a.wav|noise\nb,,\nd"}
    )
    assert "set data.audio_dir" in read_filelist(tmp_path / "l.csv").skipped[0].reason
    paths = {"train": "l.csv", "audio_dir": "clean", "exclude": "bad"}
    data = DataConfig(**{key: str(tmp_path / name) for key, name in paths.items()})
    [(_, filelist)] = read_corpora(data, tmp_path).train
    assert [row.path for row in filelist.rows] == [str(tmp_path / "clean/c.wav")]
    assert "no row names 'd'" in caplog.text


def test_a_subset_is_excluded_by_the_name_of_its_folder(tmp_path):
    subsets = ["a/normal", "a/whisper10", "b/whisper10"]
    files = {f"{subset}/transcripts_utf8.txt": f"1:{ONE}" for subset in subsets}
    files |= dict.fromkeys(f"{subset}/wav24kHz16bit/1.wav" for subset in subsets)
    write(tmp_path, files | {"bad": "whisper10/"})
    data = DataConfig(train=str(tmp_path), exclude=str(tmp_path / "bad"))
    [(_, filelist)] = read_corpora(data, tmp_path).train
    assert [row.path for row in filelist.rows] == [str(tmp_path / "a/normal/wav24kHz16bit/1.wav")]


def test_slashed_phones():
    texts = ["sh/iy/ r/eh/d", "w/iy/ g/ow"]
    assert are_phonemes(texts)
    assert not are_phonemes(["Tea and/or coffee."])
    data = DataConfig(frontend="phonemes", phoneme_style=guess_phoneme_style(texts))
    assert Phonemizer(data).phonemize(texts[0]).symbols == ("sh", "iy", "r", "eh", "d")


@pytest.mark.parametrize(
    "files",
    [
        {"l.csv": "\n".join(f"/old/a/{n}.wav|{ONE}" for n in "123")}
        | dict.fromkeys(["a/1.wav", "a/2.wav", "b/3.wav"]),
        {"a/set/transcripts_utf8.txt": "\n".join(f"{n}:{ONE}" for n in "123")}
        | dict.fromkeys(["a/set/w/1.wav", "a/set/w/2.wav", "b/set/w/3.wav"]),
        {**dict.fromkeys(["txt/a/1.txt", "txt/a/2.txt", "txt/a/3.txt"], ONE)}
        | dict.fromkeys(["w/a/1.wav", "w/a/2.wav", "w/b/3.wav"]),
    ],
)
def test_another_speakers_file_never_stands_in_for_a_missing_clip(files, tmp_path):
    found = (find_audio(x.path, x.filelist) for x in read_filelist(write(tmp_path, files)).rows)
    assert [path.name for path in found if path] == ["1.wav", "2.wav"]


@pytest.mark.parametrize(
    ("text", "list_format"),
    [
        ("a|Hello there, my old friend.|Ann Lee\nb|It is good to see you.|Ann Lee", "ljspeech"),
        ("a|你好吗|anna\nb|我很好|anna", "ljspeech"),
        ("a|Ann Lee|Hello there, my old friend.\nb|Ann Lee|It is good to see you.", "styletts2"),
    ],
)
def test_a_wrong_format_never_makes_a_name_the_text(text, list_format, tmp_path):
    with pytest.raises(UserError, match="the text would be"):
        read_filelist(write(tmp_path, {"list.txt": text}) / "list.txt", list_format)


@pytest.mark.parametrize("name", ["mine.csv", "my_list.txt", "transcript_utf8.txt"])
def test_the_hidden_companion_that_macos_copies_is_no_list(name, tmp_path):
    write(tmp_path, {name: f"a|{ONE}", f"._{name}": "\0\5\26\7", "a.wav": None})
    assert [row.text for row in read_filelist(tmp_path).rows] == [ONE]


def test_the_working_directory_names_the_speaker_of_its_own_clips(tmp_path, monkeypatch):
    files = {"1.wav": None, "1.txt": ONE, "bo/2.wav": None, "bo/2.txt": TWO}
    monkeypatch.chdir(write(tmp_path / "ann", files))
    assert [row.speaker for row in read_filelist(Path()).rows] == ["ann", "bo"]


@pytest.mark.parametrize("text", ["a.wav\nb.wav", "a\nb", '# Monday\n"a.wav"\n"b.wav"'])
def test_a_list_of_paths_is_searched_in_audio_dir(text, tmp_path):
    write(tmp_path, {"lists/a.txt": text, "far/a.wav": None, "far/b.wav": None})
    rows = read_recordings(tmp_path / "lists/a.txt", audio_dir=tmp_path / "far").rows
    assert [Path(row.path) for row in rows] == [tmp_path / "far/a.wav", tmp_path / "far/b.wav"]


def test_a_listed_recording_needs_no_text_but_a_speaker(tmp_path):
    text = f"path|speaker|text\na.wav|ann|{ONE}\nb.wav|ann|\nc.wav||"
    filelist = read_recordings(write(tmp_path, {"a.csv": text}) / "a.csv")
    assert [row.path for row in filelist.rows] == ["a.wav", "b.wav"]
    assert [skip.row.path for skip in filelist.skipped] == ["c.wav"]


@pytest.mark.parametrize("entry", ["a.wav,noisy", "a; too loud, and clipped", '"a.wav","noisy"'])
def test_an_exclusion_list_may_be_saved_by_a_spreadsheet(entry, tmp_path):
    files = dict.fromkeys(["a.wav", "b.wav", "b,c.wav"])
    write(tmp_path, files | {"l.csv": "a|One.\nb|Two.\nb,c|Three.", "bad": f"{entry}\nb,c.wav"})
    data = DataConfig(train=str(tmp_path / "l.csv"), exclude=str(tmp_path / "bad"))
    [(_, filelist)] = read_corpora(data, tmp_path).train
    assert [row.path for row in filelist.rows] == ["b"]
