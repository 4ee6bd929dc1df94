"""The good clips that `check` lists: `python benchmarks/false_alarms.py LIST OUT`.

With `--join`, the clips get three bandwidths and a noise floor, as in a corpus of several sources.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sifivits import cli
from sifivits.audio.decoding import decode_mono
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist

SOURCE_RATES = 5 * [48000] + 4 * [16000] + [8000]
FLOOR_DB = -50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filelist", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=100, help="taken from the end of the list")
    parser.add_argument("--join", action="store_true")
    arguments, options = parser.parse_known_args()  # the others are for `check`
    folder, lines = arguments.folder.absolute(), ["path|text|speaker|style\n"]
    rows, random = (
        read_filelist(arguments.filelist).rows[-arguments.clips :],
        np.random.default_rng(0),
    )
    folder.mkdir(parents=True)
    for index, row in enumerate(rows):
        path = find_audio(row.path, row.filelist).absolute()
        if arguments.join:
            (wave, rate), source = decode_mono(path, 60), SOURCE_RATES[index % len(SOURCE_RATES)]
            wave = soxr.resample(soxr.resample(wave, rate, source), source, rate)
            wave += random.normal(0, wave.std() * 10 ** (FLOOR_DB / 20), len(wave))
            soundfile.write(path := folder / f"{index}.flac", 0.8 * wave, rate)
        lines.append(f"{path}|{row.text}|{row.speaker}|{row.style or 'neutral'}\n")
    (folder / "metadata.csv").write_text("".join(lines), encoding="utf-8")
    cli.main(["check", "-c", "cpu", f"data.train={folder}", "--json", f"{folder}/s.json", *options])
    kinds = Counter(x["kind"] for x in json.loads((folder / "s.json").read_bytes())["suspects"])
    print(f"{kinds.total()} of {len(rows)} clips are advised out: {dict(kinds)}")


if __name__ == "__main__":
    main()
