"""How well a voice speaks the sentences of a list: its words, its length and its pitch.

    pip install jiwer praat-parselmouth transformers
    python benchmarks/speech_quality.py VOICE LIST

English only. The recogniser downloads from Hugging Face on first use.
"""

import argparse
import re
from pathlib import Path

import jiwer
import numpy as np
import parselmouth
import soundfile
import soxr
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

from sifivits import Speech, Voice
from sifivits.data_utils.filelist import find_audio, read_filelist

RECOGNISER = "facebook/wav2vec2-base-960h"
SHIFTS = (-12, -6, 0, 6, 12)


def character_error(texts: list[str], clips: list[tuple[np.ndarray, int]]) -> float:
    processor = Wav2Vec2Processor.from_pretrained(RECOGNISER)
    model = Wav2Vec2ForCTC.from_pretrained(RECOGNISER).eval()
    heard = []
    for wave, rate in clips:
        inputs = processor(
            soxr.resample(wave, rate, 16000), sampling_rate=16000, return_tensors="pt"
        )
        with torch.no_grad():
            heard.append(processor.decode(model(inputs.input_values).logits[0].argmax(-1)))

    def plain(text: str) -> str:
        return " ".join(re.findall("[a-z']+", text.lower()))

    return jiwer.cer([plain(text) for text in texts], [plain(text) for text in heard])


def cents_off(speech: Speech) -> np.ndarray:
    """Praat's pitch against the intended one, for each voiced frame. NaN where Praat hears none."""
    sound = parselmouth.Sound(speech.audio.astype(float), speech.sample_rate)
    track = sound.to_pitch(pitch_floor=55, pitch_ceiling=700)
    voiced = np.flatnonzero(speech.f0)
    times = (voiced + 0.5) * speech.seconds / len(speech.f0)
    heard = np.array([track.get_value_at_time(time) for time in times])
    return np.abs(1200 * np.log2(heard / speech.f0[voiced]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice")
    parser.add_argument("filelist", type=Path)
    arguments = parser.parse_args()
    voice, listing = Voice.load(arguments.voice), read_filelist(arguments.filelist)
    texts = [row.text for row in listing.rows]
    print(f"{len(texts)} sentences, {len(listing.skipped)} unreadable rows")

    recordings = [soundfile.read(find_audio(row)) for row in listing.rows]
    spoken = [(voice.say(text, seed=0).audio, voice.sample_rate) for text in texts]
    for name, clips in {"recordings": recordings, "voice": spoken}.items():
        seconds = sum(len(wave) / rate for wave, rate in clips)
        print(f"{name}: character error {character_error(texts, clips):.1%}, {seconds:.1f} s")
    for shift in SHIFTS:
        cents = np.concatenate([cents_off(voice.say(text, pitch=shift, seed=0)) for text in texts])
        print(
            f"{shift:+3d} semitones: median error {np.nanmedian(cents):.0f} cents, "
            f"{np.isfinite(cents).mean():.0%} of voiced frames kept"
        )


if __name__ == "__main__":
    main()
