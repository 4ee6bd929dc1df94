"""CER and predicted MOS, faster than `eval`: `python benchmarks/intelligibility.py VOICE...`.

The voices speak everyday sentences that are in no corpus, as `sifivits say` does. With
`--filelist`, they speak the texts of that list, and are also compared with its recordings.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from sifivits import Voice
from sifivits.audio.decoding import decode_mono
from sifivits.audio.io import Wave
from sifivits.data_utils.filelists.audio_paths import find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.filelists.rows import Row
from sifivits.metrics.asr import AsrModel
from sifivits.metrics.error_rates import error_rates
from sifivits.metrics.mos import DistillMos
from sifivits.metrics.speaker import SpeakerEncoder, similarity

SENTENCES = Path(__file__).with_name("modern_sentences.txt")

Take = tuple[Wave, int]  # the audio and its sample rate


def recording(row: Row) -> Take:
    return decode_mono(find_audio(row.path, row.filelist), 60)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*")
    parser.add_argument("--speaker", action="append", help="repeat it for several speakers")
    parser.add_argument("--filelist", type=Path)
    parser.add_argument("--recordings", action="store_true", help="score the recordings too")
    parser.add_argument("--trained-on", type=Path, help="a list whose similarity is shown too")
    parser.add_argument("--language", default="en")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if (arguments.recordings or arguments.trained_on) and not arguments.filelist:
        parser.error("--recordings and --trained-on need a --filelist")
    rows = read_filelist(arguments.filelist).rows if arguments.filelist else []
    texts = [row.text for row in rows] or SENTENCES.read_text(encoding="utf-8").splitlines()
    asr, meter, encoder = AsrModel(arguments.language), DistillMos(), SpeakerEncoder()
    recordings = list(map(recording, rows))
    real = [encoder(*take) for take in recordings]

    def report(name: str, takes: Sequence[Take]) -> None:
        heard = [asr(*take) for take in takes]
        rates = error_rates(texts=texts, hypotheses=heard, language=arguments.language)
        line = f"{name}: CER {rates['character_error']:.1%}, WER {rates['word_error']:.1%}"
        line += f", MOS {fmean(meter(*take) for take in takes):.2f}"
        if real:  # as in `eval`, a take is compared with the recordings of the other sentences
            alike = (similarity(encoder(*x), real[:i] + real[i + 1 :]) for i, x in enumerate(takes))
            line += f", similarity {fmean(alike):.3f}"
        print(line)

    if arguments.recordings:
        report("The recordings", recordings)
    if arguments.trained_on:  # a voice cannot be closer to the list than its own recordings are
        trained = read_filelist(arguments.trained_on).rows
        alike = fmean(similarity(encoder(*recording(row)), real) for row in trained)
        print(f"The training recordings: similarity {alike:.3f}")
    for location in arguments.voices:
        voice = Voice.load(location)
        for speaker in arguments.speaker or voice.speakers[:1]:
            takes = (
                voice.say(text, speaker=speaker, seed=arguments.seed * len(texts) + index)
                for index, text in enumerate(texts)
            )
            report(f"{location}, {speaker}", [(take.audio, take.sample_rate) for take in takes])


if __name__ == "__main__":
    main()
