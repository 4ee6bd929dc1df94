"""`sifivits init`: choosing a recipe and its settings for a corpus and this machine."""

import json
import logging
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sifivits.audio.decoding import UnusableAudioError, decode_mono
from sifivits.audio.levels import bandwidth
from sifivits.config.length import default_steps
from sifivits.config.loading import load_config
from sifivits.config.schema import BUILT_IN_VOICE
from sifivits.curation.base_choice import choose_base
from sifivits.curation.slice_lists import DOUBTFUL
from sifivits.data_utils.filelists.audio_paths import NOT_FOUND, find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.filelists.rows import Row
from sifivits.data_utils.preprocess.report import log_skipped
from sifivits.data_utils.preprocess.resolve_config import detect_frontend, finetune_step_factor
from sifivits.utils.errors import UserError, counted
from sifivits.utils.terminal import printable

log = logging.getLogger(__name__)

SAMPLED_CLIPS = 40
READING_KEYS = ("data.format", "data.encoding", "data.audio_dir", "data.frontend", "data.language")
FROM_SCRATCH_MINUTES, LARGE_MODEL_MINUTES = 30, 120  # the speech that each needs
NARROW_HZ, WIDE_HZ = 8500, 14000
# On one CPU core: the seconds before the first step, and of a step. They are about half more than
# in docs/measurements.md, because most CPUs have no bf16.
# For an imported base, they are estimated from the run in docs/finetuning.md.
CPU_SECONDS = {"cpu": (60, 1.1), "finetune": (30, 0.6), "imported": (260, 1.0)}
GPU_STEPS_PER_SECOND = 5  # a cautious guess


class CorpusStats(NamedTuple):
    clips: int
    minutes: float
    bandwidth: float  # in Hz, of the median clip
    frontend: str
    language: str
    format: str = "auto"
    encoding: str | None = None
    audio_dir: str | None = None


class Advice(NamedTuple):
    config: str  # as YAML
    time: str  # a sentence
    base: str  # sentences on the base voice and its licence


def measure_corpus(corpus: Path, overrides: Sequence[str]) -> CorpusStats:
    if others := [x for x in overrides if x.partition("=")[0] not in READING_KEYS]:
        raise UserError(
            f"{others[0]}: init takes only {', '.join(READING_KEYS)}. "
            "Add other settings to the config after it is written."
        )
    config = load_config("cpu", overrides)
    audio_dir = Path(config.data.audio_dir) if config.data.audio_dir else None
    filelist = read_filelist(corpus, config.data.format, config.data.encoding, audio_dir)
    log_skipped(filelist.skipped)
    rows = filelist.rows
    measured = list(filter(None, map(_measure, rows[:: 1 + len(rows) // SAMPLED_CLIPS])))
    if not measured:
        raise UserError(
            f"{corpus} has no clip that can be read. Fix the rows that are named above."
        )
    data = detect_frontend(config, rows)
    seconds, bandwidths = zip(*measured, strict=True)
    minutes = statistics.fmean(seconds) * len(rows) / 60
    reading = data.frontend, data.language, data.format, data.encoding, data.audio_dir
    return CorpusStats(len(rows), minutes, statistics.median(bandwidths), *reading)


def advise(corpus: Path, found: CorpusStats, budget: float | None, *, gpus: int) -> Advice:
    """`budget` is the time that training may take, in minutes."""
    recipe, why = _recipe(found, has_gpu=gpus > 0)
    base, is_tuned = choose_base(found.frontend, found.language), recipe == "finetune"
    is_narrow = found.bandwidth <= NARROW_HZ and not is_tuned  # a base fixes the sample rate
    lines = [f"# About {_in_words(found.minutes)} of speech. {why}", f"base: {recipe}"]
    if is_tuned:
        terms = f"The base voice is {base.name}. {base.terms}"
        lines += ["finetune:", f"  # {printable(base.terms)}", f"  base: {base.name}"]
    else:
        changes = ["set base to finetune", f"set finetune.base to {base.name}"]
        changes += [f"set data.frontend to {base.frontend}"] * (base.frontend != found.frontend)
        changes += ["remove audio.sample_rate"] * is_narrow
        how = f"To fine-tune a voice instead, {', '.join(changes[:-1])}, and {changes[-1]}."
        terms = f"{how} {base.terms}"
        lines += [f"# {how}", f"# {printable(base.terms)}"]
    lines += _data_section(corpus, found._replace(frontend=base.frontend) if is_tuned else found)
    if is_narrow:
        note = f"the recordings reach only {found.bandwidth / 1000:.1f} kHz"
        lines += ["audio:", f"  sample_rate: 16000    # {note}"]
    if budget is not None:
        lines += ["train:", f"  budget_minutes: {budget:g}"]
        time = f"Training takes about {_in_words(budget)}, and says how many epochs fit in that."
    else:
        is_imported = is_tuned and base.name != BUILT_IN_VOICE
        time = _default_time(recipe, found, gpus, is_imported=is_imported)
    return Advice("\n".join(lines) + "\n", time, terms)


def _data_section(corpus: Path, found: CorpusStats) -> list[str]:
    lines = ["data:", f"  train: {_quoted(corpus)}", f"  frontend: {found.frontend}"]
    lines.append(f"  language: {_quoted(found.language)}")
    lines += [f"  format: {found.format}"] if found.format != "auto" else []
    lines += [f"  encoding: {_quoted(found.encoding)}"] if found.encoding else []
    lines += [f"  audio_dir: {_quoted(found.audio_dir)}"] if found.audio_dir else []
    if (doubtful := (corpus if corpus.is_dir() else corpus.parent) / DOUBTFUL).is_file():
        return [*lines, f"  exclude: {_quoted(doubtful)}    # delete a line there to use its clip"]
    return [*lines, "  # exclude: suspects.txt    # the list that `sifivits check -o` writes"]


def _default_time(recipe: str, found: CorpusStats, gpus: int, *, is_imported: bool) -> str:
    train, ranks = load_config(recipe).train, max(1, gpus)
    epoch_steps = math.ceil(found.clips / (train.batch_size * ranks))
    steps = default_steps(train, epoch_steps=epoch_steps, ranks=ranks) or 0
    if recipe == "finetune" and not is_imported:
        steps = math.ceil(steps * finetune_step_factor(found.minutes, found.language, base="en"))
    length = f"Training makes about {steps:,} steps ({steps / epoch_steps:,.0f} epochs)"
    if gpus:
        return (
            f"{length}. That takes {_in_words(steps / GPU_STEPS_PER_SECOND / 60)} at "
            f"{GPU_STEPS_PER_SECOND} steps a second, but no GPU's speed has been measured."
        )
    setup, per_step = CPU_SECONDS["imported" if is_imported else recipe]
    return f"{length}, in about {_in_words((setup + per_step * steps) / 60)} on one CPU core."


def _recipe(found: CorpusStats, *, has_gpu: bool) -> tuple[str, str]:
    if found.minutes < FROM_SCRATCH_MINUTES:
        return "finetune", "That is too little to start from nothing, so a voice is fine-tuned."
    if not has_gpu:
        return "cpu", "This machine has no GPU, so the small model is used."
    if found.minutes < LARGE_MODEL_MINUTES:
        return "cpu", "The large model needs hours of speech, so the small one is used."
    if found.bandwidth >= WIDE_HZ:
        return "44khz", "That is enough for the large model, and the recordings are full-band."
    return "22khz", "That is enough for the large model."


def _measure(row: Row) -> tuple[float, float] | None:
    try:
        if (path := find_audio(row.path, row.filelist)) is None:
            raise UnusableAudioError(NOT_FOUND)
        wave, rate = decode_mono(path, 60)
        return len(wave) / rate, bandwidth(wave, rate)
    except UnusableAudioError as error:
        log.warning("%s %s.", row, error)
        return None


def _in_words(minutes: float) -> str:
    if minutes < 2:
        return counted(max(1, round(60 * minutes)), "second")
    return counted(round(minutes), "minute")


def _quoted(value: str | Path) -> str:
    return json.dumps(str(value), ensure_ascii=False)  # a JSON string is also valid YAML
