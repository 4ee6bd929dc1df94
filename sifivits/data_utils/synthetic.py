"""A corpus of made-up syllables whose true durations and pitch are known.

A syllable is a consonant and a vowel. Each letter has its own length, each vowel its own pitch, and
each speaker a pitch factor. A space separates syllables, and is rendered as silence.
"""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from sifivits.utils.files import write_bytes, write_text

SAMPLE_RATE = 16000
PAUSE_SECONDS = 0.08
SPEAKERS = {"high": 1.0, "low": 2 ** (-7 / 12)}


class Phone(NamedTuple):
    seconds: float
    resonances: tuple[float, ...]  # in Hz
    level: float  # RMS
    hz: float = 0.0  # of a vowel


VOWELS = {
    "a": Phone(0.26, (800, 1250, 2800), 0.15, hz=190),
    "e": Phone(0.14, (500, 1900, 2600), 0.15, hz=240),
    "i": Phone(0.10, (320, 2400, 3100), 0.15, hz=300),
    "o": Phone(0.22, (480, 850, 2700), 0.15, hz=170),
    "u": Phone(0.18, (340, 750, 2300), 0.15, hz=215),
}
VOICED_CONSONANTS = {"l": Phone(0.06, (380, 1400), 0.07), "m": Phone(0.08, (250,), 0.06)}
UNVOICED_CONSONANTS = {
    "h": Phone(0.06, (1200,), 0.02),
    "s": Phone(0.11, (6000,), 0.04),
    "t": Phone(0.05, (3500,), 0.04),
}
PHONES = VOWELS | VOICED_CONSONANTS | UNVOICED_CONSONANTS


def syllable_hz(syllable: str, speaker: str) -> float:
    return VOWELS[syllable[-1]].hz * SPEAKERS[speaker]


def render(text: str, speaker: str, random: np.random.Generator) -> NDArray[np.float64]:
    """The audio of a text such as `ma so ti`, with a pause before and after each syllable."""
    pause = np.zeros(round(PAUSE_SECONDS * SAMPLE_RATE))
    parts = [pause]
    for syllable in text.split():
        elapsed = 0
        for letter in syllable:
            hz = None if letter in UNVOICED_CONSONANTS else syllable_hz(syllable, speaker)
            parts.append(_render_phone(PHONES[letter], hz, elapsed, random))
            elapsed += len(parts[-1])
        parts.append(pause)
    wave = np.concatenate(parts)
    return wave + random.normal(scale=2e-4, size=len(wave))


def write_corpus(folder: Path, clips: int = 240) -> Path:
    """Write the same clips every time, and return their `path|speaker|text` filelist."""
    random = np.random.default_rng(0)
    syllables = [
        consonant + vowel
        for consonant in VOICED_CONSONANTS | UNVOICED_CONSONANTS
        for vowel in VOWELS
    ]
    lines = []
    for index in range(clips):
        text = " ".join(random.choice(syllables, size=random.integers(2, 5)))
        speaker = list(SPEAKERS)[index % len(SPEAKERS)]
        # Without the tag of `write_audio`, because these files stand for recordings.
        encoded = io.BytesIO()
        soundfile.write(encoded, render(text, speaker, random), SAMPLE_RATE, "PCM_16", format="WAV")
        path = folder / f"wavs/{index:03d}.wav"
        # An unchanged file is not written again, so that the manifest stays valid.
        if not path.is_file() or path.read_bytes() != encoded.getvalue():
            write_bytes(path, encoded.getvalue())
        lines.append(f"wavs/{index:03d}.wav|{speaker}|{text}\n")
    write_text(folder / "metadata.txt", "".join(lines))
    return folder / "metadata.txt"


def _render_phone(
    phoneme: Phone, hz: float | None, elapsed: int, random: np.random.Generator
) -> NDArray[np.float64]:
    """Filter harmonics or noise by the resonances. `elapsed` samples keep the phase continuous."""
    length = round(phoneme.seconds * SAMPLE_RATE)
    if hz is None:
        gains = _response(np.fft.rfftfreq(length, 1 / SAMPLE_RATE), phoneme, bandwidth=600)
        wave = np.fft.irfft(np.fft.rfft(random.normal(size=length)) * gains, length)
    else:
        harmonics = np.arange(hz, 5000, hz)
        gains = (_response(harmonics, phoneme, bandwidth=120) + 0.2) * hz / harmonics
        time = (elapsed + np.arange(length)) / SAMPLE_RATE
        wave = np.sin(2 * np.pi * time[:, None] * harmonics) @ gains
    distance_to_edge = np.minimum(np.arange(length), np.arange(length)[::-1])
    fade = np.minimum(1, distance_to_edge / (0.004 * SAMPLE_RATE))
    return wave * fade * phoneme.level / wave.std()


def _response(hz: NDArray[np.floating], phoneme: Phone, bandwidth: float) -> NDArray[np.float64]:
    return (1 / (1 + ((hz[:, None] - phoneme.resonances) / bandwidth) ** 2)).sum(axis=1)
