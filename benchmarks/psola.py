"""What a pitch shift costs the recordings themselves: `python benchmarks/psola.py VOICE LIST`.

Praat's PSOLA shifts each clip, and the result is measured as `sifivits eval` measures a voice.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
import parselmouth
from parselmouth.praat import call

from sifivits.audio.io import Wave
from sifivits.checkpoint.files import load_generator
from sifivits.evaluation.items import read_items
from sifivits.metrics import pitch
from sifivits.metrics.mos import DistillMos

SHIFTS = (0, -12, 12)


def shifted(wave: Wave, rate: int, semitones: int) -> Wave:
    sound = parselmouth.Sound(wave.astype(float), rate)
    manipulation = call(sound, "To Manipulation", 0.01, 60, 500)
    tier = call(manipulation, "Extract pitch tier")
    call(tier, "Multiply frequencies", 0, sound.duration, 2 ** (semitones / 12))
    call([tier, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path, help="whose settings prepare the clips")
    parser.add_argument("filelist", type=Path)
    arguments = parser.parse_args()
    voice, mos = load_generator(arguments.voice).voice, DistillMos()
    rate, scores, checks = voice.config.audio.sample_rate, [], []
    for item in read_items(voice, arguments.filelist)[0]:
        wave, f0, _ = item.recording
        takes = {x: (shifted(wave, rate, x) if x else wave, f0 * 2 ** (x / 12)) for x in SHIFTS}
        scores.append({shift: mos(take, rate) for shift, (take, _) in takes.items()})
        checks.append(pitch.check_shifts(takes, voice.config.audio, pitch.track_by_praat))
    for shift in SHIFTS:
        kept = pitch.pitch_metrics([check[shift] for check in checks])["voiced_kept"]
        print(f"{shift:+} semitones: MOS {fmean(x[shift] for x in scores):.2f}, {kept:.0%} voiced")


if __name__ == "__main__":
    main()
