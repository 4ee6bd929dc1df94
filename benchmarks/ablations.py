"""The evidence for the defaults: the `cpu` recipe, and one change to it at a time.

    python benchmarks/ablations.py CORPUS OUT [NAME ...] [--steps 500] [--batch-size 4]

Every run has the same steps and one thread, and is measured on clips that are held out of CORPUS.
The row `longer` shows what more time buys without any change. It needs the `eval` extra. Finished
runs in OUT are not repeated, so use a new folder after changing the code or the recipe.
"""

import argparse
import itertools
import json
import os
import shutil
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

from sifivits.data_utils.loader import load_batches
from sifivits.evaluation.evaluate import VALIDATION_LIST
from sifivits.evaluation.items import read_items, reconstruct, speak_at_shifts
from sifivits.inference.backends.torch import TorchBackend
from sifivits.metrics import distortion, pitch
from sifivits.metrics.mos import DistillMos
from sifivits.metrics.periodicity import periodicity, periodicity_metrics
from sifivits.training import loop
from sifivits.training.device import set_device
from sifivits.training.distributed import DistContext
from sifivits.training.run_config import load_launch_config
from sifivits.training.setup import set_up_run
from sifivits.utils.allocator import keep_freed_memory

LONGER = 1.5
CHANGES = {
    "recipe": [],
    "other_seed": ["train.seed=1"],
    "longer": [],
    # One of our additions is left out.
    "mel_input": ["model.posterior.input=mel"],
    "no_repulsion": ["loss.mel_repulsion=0"],
    "pulses_everywhere": ["excitation.unvoiced_cutoff=null"],
    "unrefined_f0": ["data.f0_refine=false"],
    "no_mel_root": ["loss.mel_root=0"],
    "gaussian_prior": ["model.prior=gaussian"],
    "adamw": ["optimizer.muon_learning_rate=null"],
    # One part grows.
    "latent": ["model.latent_channels=64"],
    "posterior": ["model.posterior.channels=192", "model.posterior.layers=6"],
    "flow": ["model.flow.couplings=4", "model.flow.channels=96", "model.flow.layers=2"],
    "sampler": ["model.latent_sampler.channels=256", "model.latent_sampler.layers=6"],
    "envelope": ["vocoder.envelope.channels=384"],
    "sifigan": ["vocoder.channels=128", "vocoder.source_channels=128"],
    "mrd": [
        "discriminator.spectral.fft_sizes=[256, 512, 1024, 2048]",
        "discriminator.spectral.max_channels=64",
    ],
    "mpd": ["discriminator.period.periods=[2, 3, 5]", "discriminator.period.max_channels=128"],
}
COLUMNS = {
    "minutes": ("Minutes", ".1f"),
    "pesq": ("PESQ", ".2f"),
    "mcd": ("MCD", ".2f"),
    "text_mcd": ("MCD from text", ".2f"),
    "reconstruction_mos": ("MOS of reconstruction", ".2f"),
    "mos": ("MOS", ".2f"),
    "voiced_periodicity": ("Voiced excess", "+.2f"),
    "unvoiced_periodicity": ("Unvoiced excess", "+.2f"),
    "in_tune": ("In tune an octave down", ".0%"),
}


def train(settings: list[str], folder: Path, steps: int) -> float:
    """Return the minutes of processor time that the steps took."""
    shutil.rmtree(folder, ignore_errors=True)  # of an attempt that was cut short
    settings = [*settings, f"train.max_steps={steps}", f"run.root={folder.parent}"]
    setup = set_up_run(load_launch_config("cpu", settings, folder.name))
    keep_freed_memory()
    state = loop.starting_state(setup, DistContext(set_device(setup.config.train)))
    trainer = loop.Loop(setup, state)
    batches = load_batches(trainer.dataset, trainer.sampler, state.progress, state.dist.device)
    started = time.process_time()
    for batch, indices in itertools.islice(batches, steps):
        trainer.step(batch, indices)
    minutes = (time.process_time() - started) / 60
    with trainer.checkpointer.running():
        trainer.checkpointer.save()
    return minutes


def measure(voice: Path, filelist: Path) -> dict[str, float]:
    """The periodicities are those of the reconstruction, less those of the recordings."""
    backend, mos, values = TorchBackend.load(voice), DistillMos(), defaultdict(list)
    audio, rate = backend.voice.config.audio, backend.voice.config.audio.sample_rate
    recorded, reconstructed, shifted = [], [], []
    for item in read_items(backend.voice, filelist)[0]:
        (real, f0, _), fake = item.recording, reconstruct(backend, item)
        spoken = speak_at_shifts(backend, item, 0, [0, -12])
        takes = {shift: (speech.audio, speech.f0) for shift, speech in spoken.items()}
        scores = {
            "pesq": distortion.pesq(real=real, fake=fake, sample_rate=rate),
            "mcd": distortion.mel_cepstral_distortion(real=real, fake=fake, f0=f0, audio=audio),
            "text_mcd": distortion.mcd_dtw(real=(real, f0), fake=takes[0], audio=audio),
            "reconstruction_mos": mos(fake, rate),
            "mos": mos(spoken[0].audio, rate),
        }
        for name, score in scores.items():
            values[name] += [] if score is None else [score]
        recorded.append(periodicity(real, f0, audio))
        reconstructed.append(periodicity(fake, f0, audio))
        shifted.append(pitch.check_shifts(takes, audio, pitch.track_by_praat)[-12])
    own, reference = periodicity_metrics(reconstructed), periodicity_metrics(recorded)
    means = {name: fmean(scores) for name, scores in values.items()}
    return means | pitch.pitch_metrics(shifted) | {key: own[key] - reference[key] for key in own}


def run(arguments: argparse.Namespace, name: str) -> str:
    """Train and measure one variant unless that is done, and return its row of the table."""
    folder = arguments.folder.absolute() / f"{name}_{arguments.steps}x{arguments.batch_size}"
    if not (result := folder / "figures.json").exists():
        settings = [f"data.train={arguments.corpus}", f"train.batch_size={arguments.batch_size}"]
        steps = round(arguments.steps * (LONGER if name == "longer" else 1))
        minutes = train([*settings, *CHANGES[name]], folder, steps)
        figures = {"minutes": minutes} | measure(folder, folder / VALIDATION_LIST)
        result.write_text(json.dumps(figures), encoding="utf-8")
    figures = json.loads(result.read_bytes())
    cells = (format(figures[key], style) for key, (_, style) in COLUMNS.items())
    return f"| `{name}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(CHANGES))
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - CHANGES.keys():
        parser.error(f"there is no run named {', '.join(sorted(unknown))}")
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"| Run | {' | '.join(title for title, _ in COLUMNS.values())} |")
    print("|---" * (1 + len(COLUMNS)) + "|")
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(partial(run, arguments), arguments.names or CHANGES):
            print(row, flush=True)


if __name__ == "__main__":
    main()
