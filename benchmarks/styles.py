"""Whether a voice's styles can be told apart: `python benchmarks/styles.py VOICE TRAIN VAL`.

A classifier is fitted on the recordings of the list TRAIN. It then names the style of the
recordings of the list VAL, and of the voice when it says the same sentences. It needs scikit-learn.
"""

import argparse
from pathlib import Path

import numpy as np
import soxr
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sifivits import Voice
from sifivits.audio.decoding import decode_mono
from sifivits.audio.io import Wave
from sifivits.audio.levels import block_power, trim_silence
from sifivits.config.schema import AudioConfig
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.filelists.rows import Row
from sifivits.metrics.pitch import track_by_praat

RATE, HOP, BANDS = 16000, 320, 16
STRENGTHS = (0, 0.5, 1, 1.5)


def features(wave: Wave, rate: int, text: str) -> Wave:
    """The median pitch and the pace come first. No feature depends on the overall level."""
    speech = trim_silence(soxr.resample(wave, rate, RATE), RATE, 30)
    f0 = track_by_praat(speech, AudioConfig(sample_rate=RATE, hop_length=HOP), 60, 600)
    semitones = 12 * np.log2(f0[f0 > 0] if f0.any() else [60])
    level = 10 * np.log10(block_power(speech, HOP) / speech.var() + 1e-6)
    frames = np.pad(speech, (0, -len(speech) % HOP)).reshape(-1, HOP) * np.hanning(HOP)
    power = np.square(np.abs(np.fft.rfft(frames)))[:, 1:].mean(axis=0)
    bands = np.log(power.reshape(BANDS, -1).sum(axis=1) / power.sum())
    pace, spread = len(text) * RATE / len(speech), np.percentile(semitones, [10, 90])
    return np.r_[np.median(semitones), pace, spread, np.mean(f0 > 0), level.std(), bands]


def recorded(row: Row) -> Wave:
    return features(*decode_mono(find_audio(row.path, row.filelist), 60), row.text)


def spoken(voice: Voice, row: Row, seed: int, strength: float = 1) -> Wave:
    options = {"speaker": row.speaker, "style": row.style, "style_strength": strength}
    return features(voice.say(row.text, seed=seed, **options).audio, voice.sample_rate, row.text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("voice", "train", "val"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    voice = Voice.load(arguments.voice)
    train, val = (read_filelist(path).rows for path in (arguments.train, arguments.val))
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    classifier.fit([recorded(row) for row in train], [row.style for row in train])
    styles, real = np.array([row.style for row in val]), np.array([recorded(row) for row in val])
    fake = {
        strength: np.array([spoken(voice, row, seed, strength) for seed, row in enumerate(val)])
        for strength in STRENGTHS
    }
    right = [classifier.score(each, styles) for each in (fake[1], real)]
    print(
        f"The style is named for {right[0]:.0%} of the takes and {right[1]:.0%} of the recordings."
    )
    print(f"Median F0 in Hz, and characters a second, at the strengths {STRENGTHS} (recordings):")
    for style in voice.styles:
        means = np.array([each[styles == style].mean(axis=0) for each in (*fake.values(), real)])
        pitch, pace = (2 ** (means[:, 0] / 12)).round(), means[:, 1].round(1)
        print(f"{style}: {pitch[:-1]} ({pitch[-1]}), {pace[:-1]} ({pace[-1]})")


if __name__ == "__main__":
    main()
