import numpy as np
import pytest
from helpers import config_of

from sifivits.audio.f0 import continuous_f0, refine_f0, repair_octaves, track_f0

AUDIO = config_of("demo").audio
RATE, HOP = 16000, 256


def test_octave_repair_undoes_a_creak_and_keeps_real_leaps():
    def repaired(*stretches):
        f0 = np.concatenate([np.full(frames, hz, np.float32) for hz, frames in stretches])
        return repair_octaves(f0, AUDIO, 0.016), f0

    creak, _ = repaired((200, 20), (101, 8), (0, 2), (196, 20))
    assert creak.tolist() == [200] * 20 + [202] * 8 + [0] * 2 + [196] * 20
    np.testing.assert_array_equal(*repaired((200, 40), (400, 40), (200, 40)))  # sung notes
    np.testing.assert_array_equal(*repaired((110, 20), (0, 30), (220, 8)))  # after a pause
    np.testing.assert_array_equal(*repaired((200, 20), (270, 5), (200, 20)))  # an accent


def test_continuous_f0():
    assert continuous_f0(np.float32([0, 100, 0, 200, 0])).tolist() == [100, 100, 150, 200, 200]
    assert continuous_f0(np.zeros(3, np.float32)).tolist() == [0, 0, 0]


@pytest.mark.parametrize("recipe", ["cpu", "22khz", "44khz"])
@pytest.mark.parametrize("frames", [1, 2, 37, 100])
def test_f0_has_one_value_for_each_frame(recipe, frames):
    audio = config_of(recipe).audio
    wave = np.random.default_rng(0).normal(size=frames * audio.hop_length).astype(np.float32)
    assert {track_f0(wave, audio, each).shape for each in ("dio", "swiftf0")} == {(frames,)}


@pytest.mark.parametrize("tracker", ["dio_full", "swiftf0"])
def test_f0_is_taken_at_the_middle_of_each_frame(tracker):
    hz = np.linspace(120, 400, 64 * HOP)
    phase = 2 * np.pi * np.cumsum(hz) / RATE
    f0 = track_f0(
        sum(np.sin(k * phase) / k for k in range(1, 6)).astype(np.float32) / 3, AUDIO, tracker
    )
    # Half a frame off would be 2.2 Hz.
    assert abs(np.median(f0 - hz[HOP // 2 :: HOP])) < 0.7


@pytest.mark.parametrize("centre", [80, 220, 700])
def test_refinement_finds_a_vibrato_that_the_tracker_has_smoothed_away(centre):
    hz = centre * (1 + 0.015 * np.sin(2 * np.pi * 5 * np.arange(64 * HOP) / RATE))
    phase = 2 * np.pi * np.cumsum(hz) / RATE
    wave = sum(np.sin(k * phase) / k for k in range(1, 9)).astype(np.float32)
    tracked = np.where(np.arange(64) < 56, centre, 0).astype(np.float32)
    refined = refine_f0(wave, tracked, AUDIO)
    cents = 1200 * np.log2(refined[2:54] / hz[HOP // 2 :: HOP][2:54])
    assert np.abs(cents).max() < 2  # the tracker's error is 26
    assert not refined[56:].any()


def test_refinement_leaves_f0_alone_in_digital_silence():
    tracked = np.float32([0, 100, 110, 0])
    assert refine_f0(np.zeros(4 * HOP, np.float32), tracked, AUDIO).tolist() == tracked.tolist()
