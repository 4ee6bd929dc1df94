"""The demo recipe learns the synthetic corpus. `pytest -s` prints the figures.

Everything is measured on the audio of sentences that are not in the corpus, and pitch by YIN,
which is not the tracker that made the training targets.
"""

import librosa
import numpy as np
import pytest
from helpers import metrics_of

from sifivits import UserError, Voice
from sifivits.cli import main
from sifivits.data_utils import synthetic
from sifivits.data_utils.synthetic import PHONES, SAMPLE_RATE, syllable_hz

# Every syllable once.
TEXTS = [
    "ma so ti lu",
    "he mi sa to",
    "lo hu me si",
    "ta li ho",
    "mu se la hi",
    "tu mo ha",
    "su te le",
]
FRAME_SECONDS = 256 / SAMPLE_RATE


def syllable_seconds(syllable):
    return sum(PHONES[letter].seconds for letter in syllable)


def split_at_pauses(wave):
    level = librosa.feature.rms(y=wave, frame_length=128, hop_length=16)[0]
    edges = np.flatnonzero(np.diff(level > 0.004, prepend=False, append=False)) * 16
    spans = []
    for start, end in edges.reshape(-1, 2):
        if spans and start - spans[-1][1] < 0.025 * SAMPLE_RATE:
            start = spans.pop()[0]
        spans.append((start, end))
    return [wave[start:end] for start, end in spans if end - start > 0.04 * SAMPLE_RATE]


def errors(speak, semitones=0):
    """Each syllable's error of duration in frames, and of pitch in cents."""
    frames, cents = [], []
    for speaker in synthetic.SPEAKERS:
        for text in TEXTS:
            parts = split_at_pauses(speak(text, speaker))
            for syllable, wave in zip(text.split(), parts, strict=True):
                frames.append(
                    (len(wave) / SAMPLE_RATE - syllable_seconds(syllable)) / FRAME_SECONDS
                )
                vowel = wave[-round(syllable_seconds(syllable[1]) * SAMPLE_RATE) :]
                hz = librosa.yin(
                    vowel, fmin=50, fmax=700, sr=SAMPLE_RATE, frame_length=768, hop_length=64
                )
                cents.append(1200 * np.log2(np.median(hz) / syllable_hz(syllable, speaker)))
    return np.abs(frames), np.abs(np.array(cents) - 100 * semitones)


def test_the_meter_reads_the_truth_from_the_corpus_itself():
    random = np.random.default_rng(1)
    frames, cents = errors(lambda text, speaker: synthetic.render(text, speaker, random))
    assert frames.max() < 0.6
    assert cents.max() < 5


def test_demo_recovers_durations_and_pitch(tmp_path):
    assert main(["train", "-c", "demo", f"run.root={tmp_path}", "train.processes=1"]) == 0
    corpus = synthetic.write_corpus(tmp_path / "corpus").read_text(encoding="utf-8")
    assert not {line.split("|")[2] for line in corpus.splitlines()} & set(TEXTS)
    voice = Voice.load(tmp_path / "demo")

    recording = (synthetic.render("ma so ti lu he", "low", np.random.default_rng(2)), SAMPLE_RATE)
    assert voice.prosody_of(recording, "ma so ti lu he").phrases
    with pytest.raises(UserError, match="does not say this text"):
        voice.prosody_of(recording, "si te ho su la")

    last = metrics_of(tmp_path / "demo")[-1]
    assert max(last["pitch_error/-6"], last["pitch_error/+6"]) < 30

    for shift in (0, -5, 5):
        frames, cents = errors(
            lambda text, speaker, shift=shift: (
                voice.say(text, speaker=speaker, pitch=shift, seed=0).audio
            ),
            shift,
        )
        print(
            f"shift {shift:+d}: frames off, mean {frames.mean():.2f} and most {frames.max():.2f}; "
            f"cents off, median {np.median(cents):.0f} and most {cents.max():.0f}"
        )
        # One length for all syllables would be 3.2 frames off, and one pitch 200 cents or more.
        assert frames.mean() < 1
        assert np.median(cents) < 30
        assert np.percentile(cents, 90) < 75

    assert_it_follows_and_converts(voice)


def assert_it_follows_and_converts(voice):
    """Here, since the voice takes two minutes to train."""
    random = np.random.default_rng(2)

    def recording(text, speaker):
        return synthetic.render(text, speaker, random), SAMPLE_RATE

    def followed(text, speaker):
        prosody = voice.prosody_of(recording(text, speaker), text, source=speaker)
        return voice.say(prosody, speaker=other(speaker), seed=0).audio

    def converted(text, speaker):
        shift = 7 if speaker == "high" else -7
        heard = recording(text, other(speaker))
        return voice.convert(heard, source=other(speaker), target=speaker, pitch=shift).audio

    for speak in (followed, converted):
        frames, cents = errors(speak)
        print(f"{speak.__name__}: {frames.mean():.2f} frames and {np.median(cents):.0f} cents off")
        assert frames.mean() < 1
        assert np.median(cents) < 30

    speech = voice.say('ma so <break time="500ms"/> ti lu', seed=0)
    blocks = speech.audio.reshape(-1, 64).var(axis=1)
    sounding = np.flatnonzero(blocks > 1e-4 * blocks.max())
    assert abs((np.diff(sounding).max() - 1) * 64 / SAMPLE_RATE - 0.5) <= FRAME_SECONDS


def other(speaker):
    return next(each for each in synthetic.SPEAKERS if each != speaker)
