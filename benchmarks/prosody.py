"""Word times, pitch curves and breaks: `python benchmarks/prosody.py VOICE LIST [--speaker S]`.

Each text of an English list is spoken. wav2vec2 then aligns the output, and Praat tracks its pitch.
The voice also follows each recording of the list, which may be by anyone.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
import transformers

from sifivits import Prosody, Speech, Voice
from sifivits.audio.io import Wave
from sifivits.config.schema import AudioConfig
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.metrics.asr import ENGLISH
from sifivits.metrics.error_rates import error_rates
from sifivits.metrics.mos import DistillMos
from sifivits.metrics.pitch import check_pitch, track_by_praat
from sifivits.utils.terminal import print_table

RATE, STRIDE, FIELD = 16000, 0.02, 0.025  # of wav2vec2, in Hz and seconds
MELODY = (0, 4, 7, 12, 7, 4, -5)  # semitones, a note to a word
SILENCE_DB, BLOCK_SECONDS = 40, 0.004


class Aligner:
    def __init__(self) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.processor = transformers.AutoProcessor.from_pretrained(ENGLISH)
        self.model = transformers.AutoModelForCTC.from_pretrained(ENGLISH).eval()

    @torch.no_grad()
    def __call__(self, wave: Wave, rate: int, text: str) -> tuple[Wave, str]:
        """Each word's first and last letter [words, 2] in seconds, and what is heard."""
        inputs = self.processor(
            audio=soxr.resample(wave, rate, RATE), sampling_rate=RATE, return_tensors="pt"
        )
        scores = self.model(**inputs).logits[0].log_softmax(1)
        spelt = "|".join(re.sub("[^A-Z']", "", word) for word in text.upper().split())
        vocabulary = self.processor.tokenizer.get_vocab()
        states = best_path(scores.numpy(), [vocabulary[letter] for letter in spelt])
        times = []
        for word in re.finditer(r"[^|]+", spelt):
            frames = np.flatnonzero((2 * word.start() < states) & (states < 2 * word.end()))
            times.append([frames[0] * STRIDE, frames[-1] * STRIDE + FIELD])
        return np.array(times), self.processor.decode(scores.argmax(1))


def best_path(scores: Wave, tokens: list[int]) -> Wave:
    """CTC's state at each frame: blank, first token, blank and so on. The blank is token 0."""
    labels = np.zeros(2 * len(tokens) + 1, int)
    labels[1::2] = tokens
    skips = np.where(labels != np.roll(labels, 2), 0, -np.inf)
    best, steps = np.where(np.arange(len(labels)) == 0, 0, -np.inf), []
    for frame in scores:
        before = np.pad(best, (2, 0), constant_values=-np.inf)
        options = np.stack([best, before[1:-1], before[:-2] + skips])
        steps.append(options.argmax(0))
        best = options.max(0) + frame[labels]
    path = [len(labels) - 2 + best[-2:].argmax()]
    for step in steps[:0:-1]:
        path.append(path[-1] - step[path[-1]])
    return np.array(path[::-1])


def with_curve(speech: Speech, curve: Wave) -> Prosody:
    """The take's prosody, with this F0 [frames] in place of its own."""
    prosody, values = speech.prosody.model_copy(deep=True), iter(curve.tolist())
    for note in (note for phrase in prosody.phrases for note in phrase):
        note.f0 = [next(values) for _ in note.f0]
    return prosody


def curves_for(speech: Speech) -> dict[str, Wave]:
    """Voiced where the take is."""
    times = (np.arange(len(speech.f0)) + 0.5) * speech.seconds / len(speech.f0)
    word = np.searchsorted([each.end for each in speech.words], times)
    level = np.median(speech.f0[speech.f0 > 0]) * (speech.f0 > 0)
    semitones = {
        "a glide over an octave": 12 * times / speech.seconds - 6,
        "a melody": np.take(MELODY, word, mode="wrap"),
    }
    return {name: level * 2 ** (each / 12) for name, each in semitones.items()}


def silence_at(speech: Speech, seconds: float) -> float:
    """The length of the silence around that time."""
    size = round(BLOCK_SECONDS * speech.sample_rate)
    power = np.pad(speech.audio, (0, -len(speech.audio) % size)).reshape(-1, size).var(axis=1)
    sounding = np.flatnonzero(power > power.max() * 10 ** (-SILENCE_DB / 10)) * size
    after = np.searchsorted(sounding, seconds * speech.sample_rate)
    return (sounding[after] - sounding[after - 1] - size) / speech.sample_rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path)
    parser.add_argument("filelist", type=Path)
    parser.add_argument("--speaker")
    parser.add_argument("--clips", type=int, default=32)
    arguments = parser.parse_args()
    voice, align, found = Voice.load(arguments.voice), Aligner(), defaultdict(list)
    rows = read_filelist(arguments.filelist).rows
    # wav2vec2 has only letters.
    rows = [r for r in rows if all(re.search("[A-Za-z]", w) for w in r.text.split())]
    rows, heard, mos, scores = rows[: arguments.clips], defaultdict(list), DistillMos(), []

    def cents(speech: Speech, curve: Wave) -> Wave:
        hop = len(speech.audio) // len(speech.f0)
        audio = AudioConfig.model_construct(sample_rate=speech.sample_rate, hop_length=hop)
        return check_pitch(speech.audio, curve, audio, track_by_praat).cents

    for seed, row in enumerate(rows):
        options = {"speaker": arguments.speaker, "seed": seed}
        speech, words = voice.say(row.text, **options), row.text.split()
        times, said = align(speech.audio, speech.sample_rate, row.text)
        heard["from the text"].append(said)
        starts, ends = 1000 * (np.array([each[1:] for each in speech.words]) - times).T
        found["Word starts, ms"] += list(starts)
        found["Word ends, ms"] += list(ends)
        for name, curve in curves_for(speech).items():
            sung = voice.say(with_curve(speech, curve), **options)
            found[f"Pitch of {name}, cents"] += list(cents(sung, curve))

        middle = len(words) // 2
        marked = " ".join([*words[:middle], '<break time="500ms"/>', *words[middle:]])
        paused = voice.say(marked, **options)
        silence = silence_at(paused, paused.words[middle].start - 0.25)
        found["Silence of a 500 ms break, ms"].append(1000 * silence - 500)
        heard["with the break"].append(align(paused.audio, paused.sample_rate, row.text)[1])

        recording = soundfile.read(find_audio(row.path, row.filelist))
        followed = voice.say(voice.prosody_of(recording, row.text), **options)
        times, said = align(followed.audio, followed.sample_rate, row.text)
        heard["following"].append(said)
        gaps = 1000 * (times - align(*recording, row.text)[0]).ravel()
        found["Words against the followed recording, ms"] += list(gaps)
        found["Pitch of the followed recording, cents"] += list(cents(followed, followed.f0))
        scores.append([mos(take.audio, take.sample_rate) for take in (speech, followed)])

    table = [[f"Error over {len(rows)} texts", "Median", "90%", "Most", "Measured"]]
    for name, errors in found.items():
        sizes = np.nanpercentile(np.abs(errors), [50, 90, 100])
        table.append([name, *(f"{x:.0f}" for x in sizes), f"{np.isfinite(errors).mean():.0%}"])
    print_table(table)
    for name, said in heard.items():
        rates = error_rates(texts=[row.text for row in rows], hypotheses=said)
        print(f"Character error {name}: {rates['character_error']:.1%}")
    print("Predicted MOS from the text: {:.2f}, and following: {:.2f}".format(*np.mean(scores, 0)))


if __name__ == "__main__":
    main()
