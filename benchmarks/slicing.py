"""How well `slice` cuts: `python benchmarks/slicing.py LIST FOLDER --minutes 30 [--no-script]`.

It joins the list's clips into one recording, with varied pauses and room noise. The recording
starts with an introduction that is not in the script, skips a sentence, and repeats a take.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy.signal import lfilter

from sifivits.audio.decoding import decode_mono
from sifivits.audio.io import Wave, write_audio
from sifivits.audio.levels import block_power
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.metrics.error_rates import error_rates, normalize_for_wer

RATE, BLOCK, SPEECH_DB, NOISE_DB = (
    22050,
    220,
    -25,
    -38,
)  # relative to the loudest block, and the RMS
INTRODUCTION, SKIPPED, REPEATED = 3, 12, 20  # a number of rows, and two indices


class Take(NamedTuple):
    start: float
    end: float
    text: str


def is_speech(wave: Wave, decibels: float = SPEECH_DB) -> Wave:
    power = block_power(wave, BLOCK)
    return power > power.max() * 10 ** (decibels / 10)


def build(filelist: Path, folder: Path, minutes: float) -> tuple[list[Take], list[str], Wave]:
    """Return the takes, the script's lines, and which blocks of the recording are speech."""
    random, parts, takes, lines, speech = np.random.default_rng(0), [], [], [], []
    for index, row in enumerate(read_filelist(filelist).rows):
        if (position := sum(map(len, parts)) / RATE) > 60 * minutes:
            break
        lines += [row.text] * (index >= INTRODUCTION)
        wave = soxr.resample(*decode_mono(find_audio(row.path, row.filelist), 60), RATE)
        first, last = np.flatnonzero(is_speech(wave, -35))[[0, -1]]
        wave = wave[max(first - 3, 0) * BLOCK : (last + 4) * BLOCK]
        for _ in range({SKIPPED: 0, REPEATED: 2}.get(index, 1)):
            position, silence = sum(map(len, parts)) / RATE, random.uniform(0.2, 1.2) * RATE
            parts.append(np.pad(wave, (0, -len(wave) % BLOCK + BLOCK * round(silence / BLOCK))))
            speech.append(is_speech(parts[-1]))
            start, end = position + np.flatnonzero(speech[-1])[[0, -1]] * BLOCK / RATE
            takes.append(Take(start, end, row.text))
    wave = np.concatenate(parts)
    noise = lfilter([1], [1, -0.9], random.standard_normal(len(wave), np.float32))
    wave += noise * wave.std() / noise.std() * 10 ** (NOISE_DB / 20)
    write_audio(folder / "long.flac", 0.9 * wave / np.abs(wave).max(), RATE)
    (folder / "script.txt").write_text("\n\n".join(lines), encoding="utf-8")
    return takes, lines, np.concatenate(speech)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filelist", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--no-script", action="store_true")
    arguments, options = parser.parse_known_args()  # the others are for `slice`
    folder = arguments.folder
    takes, lines, speech = build(arguments.filelist, folder, arguments.minutes)
    options += ["-o", folder / "out"] + ["--text", folder / "script.txt"] * (
        not arguments.no_script
    )
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "sifivits", "slice", folder / "long.flac", *options], check=True
    )
    speed = takes[-1].end / (time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{speed:.1f} times as fast as real time, with a peak of {peak:.1f} GB.")

    clips = list(map(json.loads, (folder / "out/segments.jsonl").read_bytes().splitlines()))
    cuts = [round(clip[key] * RATE / BLOCK) for clip in clips for key in ("start", "end")]
    silent = np.mean([not speech[max(cut - 1, 0) : cut + 2].any() for cut in cuts])
    lengths = np.percentile([clip["end"] - clip["start"] for clip in clips], [0, 50, 100]).round(1)
    print(f"{len(clips)} clips of {lengths} s. {silent:.1%} of the cuts fall in silence.")
    # Clips that share a take are judged together, because the truth has no times within a take.
    groups: list[tuple[list[Take], str]] = []
    for clip in clips:
        own = [x for x in takes if min(x.end, clip["end"]) - max(x.start, clip["start"]) > 0.05]
        if groups and own and groups[-1][0][-1:] == own[:1]:
            earlier, text = groups.pop()
            groups.append((earlier + own[1:], f"{text} {clip['text']}"))
        else:
            groups.append((own, clip["text"]))
    truths, texts = [" ".join(x.text for x in own) for own, _ in groups], [x for _, x in groups]
    if arguments.no_script:
        print(f"CER: {error_rates(texts=truths, hypotheses=texts)['character_error']:.1%}")
        return
    pairs = [tuple(map(normalize_for_wer, pair)) for pair in zip(truths, texts, strict=True)]
    wrong = [(truth, text) for truth, text in pairs if text not in truth]
    partial = [(truth, text) for truth, text in pairs if text in truth != text]
    read = [line for index, line in enumerate(lines, INTRODUCTION) if index != SKIPPED]
    kept, total = (len(re.findall(r"\w+", " ".join(each))) for each in (texts, read))
    print(f"Words kept: {kept / total:.1%}. Clips with other words: {len(wrong)} {wrong}")
    print(f"Clips with only a part of a take's text, whose cut needs a look: {partial}")


if __name__ == "__main__":
    main()
