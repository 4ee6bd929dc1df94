import numpy as np
import pytest

from sifivits.config.schema import AudioConfig
from sifivits.metrics.periodicity import clearest_sounds, periodicity, periodicity_metrics

FRAMES, HZ = 200, 147.0


def mixture(audio, pulse_share):
    """Pulses and white noise of unit power, with `pulse_share` of it in the pulses."""
    seconds = np.arange(FRAMES * audio.hop_length) / audio.sample_rate
    harmonics = np.arange(HZ, audio.sample_rate / 2, HZ)[:, None]
    pulses = np.cos(2 * np.pi * harmonics * seconds).sum(0)
    noise = np.random.default_rng(0).standard_normal(len(seconds))
    return pulse_share**0.5 * pulses / pulses.std() + (1 - pulse_share) ** 0.5 * noise


def measure(wave, f0, audio):
    return periodicity_metrics([periodicity(wave, f0, audio)])


@pytest.mark.parametrize(("rate", "hop"), [(16000, 256), (22050, 256), (44100, 512)])
@pytest.mark.parametrize("share", [0.5, 0.8, 1.0])
def test_periodicity_is_the_share_of_the_power_that_repeats(rate, hop, share):
    audio = AudioConfig(sample_rate=rate, hop_length=hop)
    f0 = np.where(np.arange(FRAMES) % 50 < 25, HZ, 0)
    expected = {"voiced_periodicity": share, "unvoiced_periodicity": share}
    assert measure(mixture(audio, share), f0, audio) == pytest.approx(expected, abs=0.04)


def test_pulses_in_a_pause_do_not_count():
    audio, f0 = AudioConfig(), np.where(np.arange(FRAMES) < 50, HZ, 0)
    wave = mixture(audio, 0)
    wave[len(wave) // 2 :] = 0.003 * mixture(audio, 1)[len(wave) // 2 :]
    assert measure(wave, f0, audio)["unvoiced_periodicity"] < 0.12


def test_a_metric_without_frames_is_left_out():
    audio = AudioConfig()
    assert measure(mixture(audio, 0), np.zeros(FRAMES), audio) == {}
    assert list(measure(mixture(audio, 1), np.full(FRAMES, HZ), audio)) == ["voiced_periodicity"]


def test_the_close_up_of_a_fricative_is_not_a_burst_or_a_pause():
    audio, f0, levels = AudioConfig(), np.zeros(FRAMES), np.full(FRAMES, 0.001)
    f0[20:40], levels[20:40], levels[60], levels[100:110] = HZ, 1, 1, 0.1
    times = clearest_sounds(mixture(audio, 0) * levels.repeat(256), f0, audio)
    assert 20 < times["vowel"] * 22050 / 256 < 40
    assert 100 < times["fricative"] * 22050 / 256 < 110
