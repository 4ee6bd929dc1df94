"""The misread words that `check` and `slice` list: `python benchmarks/changed_words.py LIST OUT`.

It changes one word in the text of every second clip. The new word follows the same word elsewhere
in the list, so it mostly fits the sentence. The other clips show the false alarms.
"""

import argparse
import itertools
import json
import random
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sifivits import cli
from sifivits.audio.decoding import decode_mono
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist

RATE, PAUSE_SECONDS, MIN_LETTERS = 16000, 2, 3  # no clip of `slice` spans such a pause
WORD = re.compile(r"[^\W\d][\w']*")


def with_changed_words(texts: list[str]) -> list[str]:
    followers, chance = defaultdict(set), random.Random(0)
    for before, word in itertools.pairwise(WORD.findall(" ".join(texts))):
        if len(word) >= MIN_LETTERS and word.islower():
            followers[before].add(word)

    def changed(text: str) -> str:
        options = [
            (word, sorted(others))
            for before, word in itertools.pairwise(WORD.finditer(text))
            if len(word[0]) >= MIN_LETTERS and (others := followers[before[0]] - {word[0]})
        ]
        if not options:
            return text
        word, others = chance.choice(options)
        return text[: word.start()] + chance.choice(others) + text[word.end() :]

    return list(map(changed, texts))


def report(command: str, listed: set[int], changed: set[int], clips: int) -> None:
    print(
        f"{command} lists {len(listed & changed)} of {len(changed)} changed sentences, and "
        f"{len(listed - changed)} of {clips - len(changed)} others."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filelist", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--changed", type=int, default=18)
    arguments = parser.parse_args()
    folder, rows = arguments.folder, read_filelist(arguments.filelist).rows
    versions = with_changed_words([row.text for row in rows])
    usable = [(row, new) for row, new in zip(rows, versions, strict=True) if new != row.text]
    usable = usable[-2 * arguments.changed :]
    texts = [new if index % 2 else row.text for index, (row, new) in enumerate(usable)]
    changed = set(range(1, len(texts), 2))
    paths = [find_audio(row.path, row.filelist).absolute() for row, _ in usable]
    folder.mkdir(parents=True)
    lines = [f"{path}|{text}\n" for path, text in zip(paths, texts, strict=True)]
    (folder / "list.csv").write_text("".join(lines), encoding="utf-8")
    cli.main(["check", "-c", "cpu", f"data.train={folder}/list.csv", "--json", f"{folder}/s.json"])
    suspects = json.loads((folder / "s.json").read_bytes())["suspects"]
    in_check = {suspect["line"] - 1 for suspect in suspects if suspect["kind"] == "transcript"}

    waves = [soxr.resample(*decode_mono(path, 60), RATE) for path in paths]
    waves = [np.pad(wave, (0, PAUSE_SECONDS * RATE)) for wave in waves]
    soundfile.write(folder / "long.flac", 0.9 * np.concatenate(waves), RATE)
    (folder / "script.txt").write_text("\n\n".join(texts), encoding="utf-8")
    cli.main(
        ["slice", f"{folder}/long.flac", "--text", f"{folder}/script.txt", "-o", f"{folder}/c"]
    )
    ends = np.cumsum([len(wave) for wave in waves]) / RATE
    clips = list(map(json.loads, (folder / "c/segments.jsonl").read_bytes().splitlines()))
    owners = [int(np.searchsorted(ends, (clip["start"] + clip["end"]) / 2)) for clip in clips]
    doubtful = {owner for owner, clip in zip(owners, clips, strict=True) if "warning" in clip}
    report("check", in_check, changed, len(texts))
    report("slice", doubtful | set(range(len(texts))) - set(owners), changed, len(texts))


if __name__ == "__main__":
    main()
