import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile

from sifivits import UserError, Voice
from sifivits.cli import main
from sifivits.inference.f0_curve import load_f0


def test_it_keeps_the_length_and_the_pitch_or_follows_a_shift_or_a_curve(trained, filelist):
    voice, path = Voice.load(trained), filelist.parent / "wavs/000.wav"
    own = voice.resynthesize(path)
    assert len(own.audio) == soundfile.info(path).frames
    assert 170 * 0.97 < np.median(own.f0[own.f0 > 0]) < 300 * 1.03
    np.testing.assert_allclose(voice.resynthesize(path, pitch=12).f0, 2 * own.f0, rtol=1e-5)
    given = voice.resynthesize(path, f0=np.where(own.f0 > 0, 100, 0), pitch=12)
    np.testing.assert_allclose(given.f0, 200 * (own.f0 > 0))
    wave, rate = soundfile.read(path)
    quiet = voice.resynthesize((wave / 4, rate))
    np.testing.assert_allclose(4 * quiet.audio, own.audio, atol=2e-3)


def test_files_folders_and_a_saved_curve(trained, filelist, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    shutil.copy(filelist.parent / "wavs/000.wav", "in/deep/a.wav")
    (tmp_path / "in/broken.flac").write_bytes(b"nothing")
    command = ["resynthesize", str(trained)]
    assert main([*command, "in", "-o", "out"]) == 2
    assert "1 of 2 recordings" in capsys.readouterr().err
    assert main([*command, "in/deep/a.wav", "-o", "b.wav", "--save-f0", "f0.csv"]) == 0
    assert main([*command, "in/deep/a.wav", "-o", "c.wav", "--f0", "f0.csv"]) == 0
    first, again = (soundfile.read(name)[0] for name in ("out/deep/a.wav", "c.wav"))
    np.testing.assert_allclose(first, again, atol=0.01)
    assert main([*command, "in/deep/a.wav", "-o", "in/deep"]) == 2


def test_raw_output_and_a_curve_as_an_array(trained, filelist, tmp_path, monkeypatch, capfdbinary):
    monkeypatch.chdir(tmp_path)
    voice, path = Voice.load(trained), filelist.parent / "wavs/000.wav"
    with pytest.raises(UserError, match="cannot be read"):
        voice.resynthesize(path, f0="f0.npy")
    assert main(["resynthesize", str(trained), str(path), "-o", "-", "--save-f0", "f0.npy"]) == 0
    assert len(capfdbinary.readouterr().out) == 2 * soundfile.info(path).frames
    assert [file.name for file in tmp_path.iterdir()] == ["f0.npy"]
    np.testing.assert_array_equal(voice.resynthesize(path, f0="f0.npy").f0, np.load("f0.npy"))


def test_the_recording_is_not_held_in_memory(trained, filelist, tmp_path, monkeypatch):
    # With small blocks, a short recording already needs several of each.
    monkeypatch.setattr("sifivits.audio.f0.BLOCK_FRAMES", 250)
    monkeypatch.setattr("sifivits.audio.hum.CHUNK_SECONDS", 2)
    monkeypatch.setattr("sifivits.inference.reference_audio.LOUDNESS_EXCERPTS", 3)
    wave, rate = soundfile.read(filelist.parent / "wavs/000.wav")
    voice, peaks = Voice.load(trained), []
    for seconds in (1, 12, 52):
        soundfile.write(tmp_path / "long.wav", np.resize(wave, seconds * rate), rate)
        tracemalloc.start()
        next(voice.resynthesize_stream(tmp_path / "long.wav"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3e5  # 40 s of audio are 2.6 MB


@pytest.mark.parametrize(
    "text",
    [
        "seconds,hz\n0.05,100\n0.25,400\n0.35,0\n",
        "Zeit;F0\r\n0,05;100\r\n0,25;400,0\r\n0,35;\r\n;\r\n",
        "Time_s   F0_Hz\n0.05   100\n0.25   400\n0.35   --undefined--\n",
        '"0,05",100,\n"0,25",400,\n"0,35",NaN,\n',
        "F0 curve\nTake,2\nseconds,hz\n０．０５,１００\n0.25,400\n0.35,0\n",
        "100\n200\n400\n0\n",
    ],
)
def test_curves_as_people_save_them(tmp_path, text):
    (tmp_path / "f0.txt").write_text(text, encoding="utf-8-sig")
    assert load_f0(tmp_path / "f0.txt", np.ones(4), 0.1) == pytest.approx([100, 200, 400, 0])


def test_a_damaged_first_row_is_no_heading(tmp_path):
    (tmp_path / "f0.csv").write_text("seconds,hz\n#REF!,100\n0.25,400\n", encoding="utf-8")
    with pytest.raises(UserError, match=r"f0\.csv:2 is not"):
        load_f0(tmp_path / "f0.csv", np.ones(4), 0.1)


@pytest.mark.parametrize(
    ("curve", "message"),
    [([100] * 9, "has 4 frames"), ([[0, 100], [350, 99]], "in seconds"), ([-1] * 4, "has -1")],
)
def test_wrong_curves(curve, message):
    with pytest.raises(UserError, match=message):
        load_f0(curve, np.ones(4), 0.1)
