import numpy as np
import pytest
import torch
from helpers import config_of

from sifivits.batch import Pitch
from sifivits.models.posterior_input import input_channels, posterior_input

AUDIO = config_of("cpu").audio
RATE, HOP, FRAMES = 22050, 256, 24
HARMONICITY, TRANSIENTS = slice(80, 90), slice(90, None)


def vowel(hz):
    """The same formants and the same power at any pitch."""
    time, harmonics = np.arange(FRAMES * HOP) / RATE, np.arange(hz, RATE / 2, hz)
    gains = np.exp(np.cos(2 * np.pi * harmonics / 2500)) * hz**0.5 / 5000
    return (np.cos(2 * np.pi * time[:, None] * harmonics) * gains).sum(1)


def analyse(wave, hz, kind="envelope", voiced=True, frames=FRAMES, audio=AUDIO):
    shape = (1, len(wave) // audio.hop_length)
    pitch = Pitch(torch.full(shape, float(hz)), torch.full(shape, voiced))
    wave = torch.as_tensor(wave, dtype=torch.float32)[None]
    return posterior_input(wave, pitch, torch.tensor([frames]), kind, audio)


def test_the_envelope_hides_the_pitch_that_a_mel_spectrogram_shows():
    def distance(kind):
        low, high = (analyse(vowel(hz), hz, kind).log_mel[0, 6:, 4:-4] for hz in (130, 210))
        return float((low - high).abs().mean())

    assert distance("envelope") < 0.1 < 0.5 < distance("mel")


def test_the_pulses_of_a_low_voice_leave_no_transients():
    voiced, unvoiced = (
        analyse(vowel(80), 80, voiced=flag).features[0, TRANSIENTS, 4:-4] for flag in (True, False)
    )
    assert voiced.std() < 0.05 < 1 < unvoiced.std()


def test_a_click_shows_at_its_place_inside_the_frame():
    wave = 1e-4 * np.random.default_rng(0).normal(size=FRAMES * HOP)
    wave[10 * HOP + 5 * 32 + 16] = 1
    levels = analyse(wave, 0, voiced=False).features[0, TRANSIENTS, 10].view(8, 8)
    assert levels.argmax(1).tolist() == [5] * 8


def test_harmonicity_tells_a_vowel_from_noise():
    noise = 0.1 * np.random.default_rng(0).normal(size=FRAMES * HOP)
    of_vowel, of_noise = (
        analyse(wave, 200).features[0, HARMONICITY, 4:-4].mean(1) for wave in (vowel(200), noise)
    )
    assert of_vowel.min() > 1
    assert of_noise.max() < -0.5


def test_a_quiet_band_is_exact_beside_a_loud_one():
    time = np.arange(FRAMES * HOP) / RATE
    hiss = 3e-4 * np.random.default_rng(0).normal(size=len(time))
    alone, beside = (analyse(hiss + a * np.sin(2 * np.pi * 200 * time), 200) for a in (0, 0.9))
    torch.testing.assert_close(
        alone.log_mel[:, 50:, 4:-4], beside.log_mel[:, 50:, 4:-4], atol=0.02, rtol=0
    )


@pytest.mark.parametrize("hop", [256, 300, 250])
@pytest.mark.parametrize("kind", ["envelope", "mel", "linear"])
def test_silence_without_f0_gives_finite_features_of_the_stated_width(kind, hop):
    audio = AUDIO.model_copy(update={"hop_length": hop})
    features = analyse(np.zeros(3 * hop), 0, kind, voiced=False, frames=1, audio=audio).features
    assert features.shape == (1, input_channels(kind, audio), 3)
    assert features.isfinite().all()
