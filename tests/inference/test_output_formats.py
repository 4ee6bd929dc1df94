import numpy as np
import pyloudnorm
import pytest
import soundfile

from sifivits import Speech, Voice
from sifivits.audio.decoding import decode
from sifivits.cli import main
from sifivits.inference.postprocessing import master


@pytest.mark.parametrize(("suffix", "rate"), [("mp3", 8000), ("opus", 48000), ("m4a", 8000)])
def test_a_compressed_file_replaces_only_an_earlier_one(perturbed, tmp_path, suffix, rate):
    say = [
        "say",
        str(perturbed),
        "ma so. ti lu",
        "--seed=0",
        "--speed=0.3",
        "--sample-rate=8000",
        "-o",
    ]
    for name in ("a.wav", f"a.{suffix}", f"a.{suffix}"):
        assert main([*say, str(tmp_path / name)]) == 0
    plain, (channels, decoded_rate) = (
        soundfile.info(tmp_path / "a.wav"),
        decode(tmp_path / name, 99),
    )
    assert (plain.samplerate, decoded_rate) == (8000, rate)
    assert len(channels) / rate == pytest.approx(plain.duration, abs=0.15)
    soundfile.write(tmp_path / name, channels, rate, format="OGG")
    assert main([*say, str(tmp_path / name)]) == 2


@pytest.mark.parametrize("target", [-30, -12])
def test_the_loudness_is_reached_without_clipping(target):
    wave = 0.02 * np.random.default_rng(0).standard_normal(48000, np.float32)
    wave[::8000] = 0.5
    chunks = [Speech(part, 16000, np.zeros(1)) for part in (wave, wave / 4)]
    loud, soft = master(chunks, 24000, target)
    assert (len(loud.audio), loud.sample_rate) == (72000, 24000)
    measure = pyloudnorm.Meter(24000).integrated_loudness
    assert measure(loud.audio) == pytest.approx(target, abs=0.3)
    assert measure(soft.audio) < target - 6
    assert np.abs(loud.audio).max() < 0.9


@pytest.fixture(scope="module")
def take():
    return Voice.load("builtin:en").say("She sells sea shells. Stop! That is quite big.", seed=1)


@pytest.mark.parametrize("rate", [8000, 22050])
@pytest.mark.parametrize("suffix", ["mp3", "opus", "m4a"])
def test_loud_speech_does_not_clip_in_a_lossy_format(take, tmp_path, caplog, suffix, rate):
    [loud] = master([take], rate, -10)
    loud.save(tmp_path / f"a.{suffix}")
    assert 0.6 < np.abs(decode(tmp_path / f"a.{suffix}", 99)[0]).max() < 1
    assert "LU below the loudness of -10 LUFS" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "kbps"), [("mp3", 192), ("mp3", 64), ("m4a", 160), ("opus", 24)]
)
def test_a_file_has_the_bit_rate_that_was_asked_for(tmp_path, suffix, kbps):
    noise = np.random.default_rng(0).normal(0, 0.1, 8 * 22050).astype(np.float32)
    Speech(noise, 22050, np.zeros(1)).save(path := tmp_path / f"a.{suffix}", bitrate=kbps)
    assert path.stat().st_size / 1000 == pytest.approx(kbps, rel=0.25 if suffix == "opus" else 0.05)


@pytest.mark.parametrize(("name", "message"), [("a.wav", "only for a .mp3"), ("a.mp3", "96, 112")])
def test_a_bit_rate_that_the_format_lacks_is_refused(perturbed, tmp_path, capsys, name, message):
    assert main(["say", str(perturbed), "ma", "--bitrate=100", "-o", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err
