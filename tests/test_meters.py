"""Each meter, on signals whose answer is known."""

import numpy as np
import pytest
import soundfile
import soxr
from helpers import shared_path

from sifivits import UserError
from sifivits.config.schema import AudioConfig
from sifivits.data_utils import synthetic
from sifivits.meters import fidelity
from sifivits.meters.naturalness import Naturalness
from sifivits.meters.pitch import (
    check_pitch,
    pitch_figures,
    pitch_spread,
    track_by_praat,
    track_by_yin,
)
from sifivits.meters.words import Recogniser, error_rates

AUDIO = AudioConfig(sample_rate=16000)
TRACKERS = pytest.mark.parametrize("tracker", [track_by_praat, track_by_yin])
GLIDE = np.geomspace(150, 210, 120)


def harmonics(f0):
    phase = 2 * np.pi * np.cumsum(np.repeat(f0, 256)) / 16000
    return sum(np.sin(k * phase) / k for k in range(1, 12)) / 4


def hiss(samples, level=0.1):
    return np.random.default_rng(0).normal(scale=level, size=samples)


def syllables():
    return synthetic.render("ma so ti lu he mi sa", "high", np.random.default_rng(0))


def figures_of(wave, intended, tracker):
    return pitch_figures([check_pitch(wave, intended, AUDIO, tracker)])


@TRACKERS
@pytest.mark.parametrize(("octaves", "cents"), [(0, 0), (0, 50), (-1.5, -30), (1, 0), (1, -1200)])
def test_pitch_error(tracker, octaves, cents):
    intended = GLIDE * 2**octaves
    figures = figures_of(harmonics(intended * 2 ** (cents / 1200)), intended, tracker)
    assert figures["pitch_error"] == pytest.approx(abs(cents), abs=3)
    assert figures["voiced_kept"] > 0.95


@TRACKERS
def test_voicing_kept_counts_only_frames_that_should_be_voiced(tracker):
    wave = np.concatenate([harmonics(GLIDE[:60]), hiss(60 * 256)])
    assert figures_of(wave, GLIDE, tracker)["voiced_kept"] == pytest.approx(0.5, abs=0.03)
    assert figures_of(wave, GLIDE * (np.arange(120) < 60), tracker)["voiced_kept"] > 0.95
    assert figures_of(wave, 0 * GLIDE, tracker) == {}


@pytest.mark.parametrize("intended", [GLIDE, GLIDE / 2, 2 * GLIDE, np.full(120, 187.5)])
def test_harmonics_and_noise_are_no_buzz_even_at_a_multiple_of_the_frame_rate(intended):
    for wave in (harmonics(intended), hiss(120 * 256)):
        assert figures_of(wave, intended, track_by_yin)["buzz"] == 0


def test_buzz_is_a_pattern_that_repeats_with_every_frame():
    buzz = np.tile(hiss(256), 120)
    assert figures_of(buzz + 0.1 * harmonics(GLIDE), GLIDE, track_by_yin)["buzz"] > 0.95


def test_spread_is_about_each_speaker_and_without_octave_errors():
    contour = 2 ** (np.sqrt(2) * 1.5 * np.sin(np.linspace(0, 20 * np.pi, 2000)) / 12)
    speakers = [np.append(100 * contour, [0, 50, 200]), 220 * contour]
    assert pitch_spread(enumerate(speakers)) == pytest.approx(1.5, rel=0.01)
    assert pitch_spread([(0, np.zeros(5))]) is None


@pytest.mark.parametrize("coefficient", [0, 0.3])
def test_distortion_of_a_known_filter_whatever_its_gain(coefficient):
    f0 = np.full(120, 100.0)
    real = hiss(120 * 256)
    delay = np.exp(-1j * np.linspace(0, np.pi, len(real) // 2 + 1))
    warped = -np.angle((delay - 0.42) / (1 - 0.42 * delay))
    fake = np.fft.irfft(np.fft.rfft(real) * 0.5 * np.exp(coefficient * np.cos(3 * warped)))
    measured = fidelity.mel_cepstral_distortion(real=real, fake=fake, f0=f0, audio=AUDIO)
    assert measured == pytest.approx(10 / np.log(10) * np.sqrt(2) * coefficient, rel=0.05, abs=0.01)


def test_pesq_is_highest_for_a_copy_and_absent_for_too_little():
    real = soxr.resample(syllables(), 16000, 22050)
    copy, noisy = (
        fidelity.pesq(real=real, fake=real + hiss(len(real), level), sample_rate=22050)
        for level in (0, 0.05)
    )
    assert copy == pytest.approx(4.64, abs=0.01)
    assert noisy < 1.5
    assert fidelity.pesq(real=real[:999], fake=real[:999], sample_rate=22050) is None
    assert fidelity.pesq(real=real, fake=0 * real, sample_rate=22050) is None


def test_pesq_survives_a_long_clip_of_many_bursts():
    bursts = np.tile(np.concatenate([harmonics(GLIDE[:14]), hiss(14 * 256, 1e-4)]), 66)
    assert fidelity.pesq(real=bursts, fake=bursts, sample_rate=16000) > 4.6


def test_naturalness_equals_microsofts_own_code_and_falls_with_noise():
    from speechmos import dnsmos

    meter, wave = Naturalness(), syllables()
    expected = dnsmos.run(wave, 16000)["p808_mos"]
    assert meter(wave, 16000) == pytest.approx(expected, abs=1e-4)
    assert meter(wave + hiss(len(wave)), 16000) < expected - 0.2


def test_error_rates_pool_sentences_and_ignore_case_and_punctuation():
    rates = error_rates(texts=["Don’t go, 'Zoë'!", "A cat."], heard=["DON'T GO ZOË", "a cut"])
    assert rates == {"character_error": pytest.approx(1 / 17), "word_error": pytest.approx(1 / 5)}


def test_text_without_a_word_has_no_error_rate():
    assert error_rates(texts=["..."], heard=["hello"]) == {}


def test_recogniser_that_cannot_load_says_what_to_do(tmp_path):
    with pytest.raises(UserError, match="or none"):
        Recogniser("en", str(tmp_path))


@pytest.mark.parametrize("model", [None, "openai/whisper-tiny"])
def test_recognisers_hear_a_recording_and_not_its_reverse(model):
    wave, rate = soundfile.read(shared_path("data/ljspeech/wavs/LJ001-0002.flac"))
    recogniser, text = Recogniser("en-us", model), ["in being comparatively modern."]
    assert error_rates(texts=text, heard=[recogniser(wave, rate)])["character_error"] < 0.1
    assert error_rates(texts=text, heard=[recogniser(wave[::-1], rate)])["character_error"] > 0.5
    if model:
        late = np.concatenate([wave, np.zeros(30 * rate), wave])
        assert recogniser(late, rate).count("modern") == 2
        assert not Recogniser("cmn", model).counts_words
        with pytest.raises(UserError, match="does not know the language 'xx'"):
            Recogniser("xx", model)
