"""`sifivits init`: choosing a recipe and its settings for a corpus and this machine."""

import json
import logging
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sifivits.audio.decoding import UnusableAudioError, decode_mono
from sifivits.audio.levels import bandwidth
from sifivits.config.layers import read_layers
from sifivits.config.loading import load_config
from sifivits.data_utils.filelists.audio_paths import NOT_FOUND, find_audio
from sifivits.data_utils.filelists.formats import read_filelist
from sifivits.data_utils.filelists.rows import Row
from sifivits.data_utils.preprocess.report import log_skipped
from sifivits.data_utils.preprocess.resolve_config import finetune_step_factor, resolve_frontend
from sifivits.utils.errors import UserError

log = logging.getLogger(__name__)

SAMPLED_CLIPS = 40
READING_KEYS = ("data.format", "data.encoding", "data.audio_dir", "data.frontend", "data.language")
FROM_SCRATCH_MINUTES, LARGE_MODEL_MINUTES = 30, 120  # the speech that each needs
NARROW_HZ, WIDE_HZ = 8500, 14000
# On one CPU core, from docs/measurements.md: the seconds before the first step, and of a step.
CPU_SECONDS = {"cpu": (60, 1.0), "finetune": (30, 0.9)}
MIN_STEPS = 300


class CorpusStats(NamedTuple):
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
    data = resolve_frontend(config, rows).data
    seconds, bandwidths = zip(*measured, strict=True)
    minutes = statistics.fmean(seconds) * len(rows) / 60
    reading = data.frontend, data.language, data.format, data.encoding, data.audio_dir
    return CorpusStats(minutes, statistics.median(bandwidths), *reading)


def advise(corpus: Path, found: CorpusStats, budget: float | None, *, has_gpu: bool) -> Advice:
    """`budget` is the time that training may take, in minutes."""
    recipe, why = _recipe(found, budget, has_gpu=has_gpu)
    lines = [f"# About {found.minutes:.0f} minutes of speech. {why}", f"base: {recipe}", "data:"]
    lines += [f"  train: {_quoted(os.fspath(corpus))}", f"  frontend: {found.frontend}"]
    lines.append(f"  language: {_quoted(found.language)}")
    lines += [f"  format: {found.format}"] if found.format != "auto" else []
    lines += [f"  encoding: {_quoted(found.encoding)}"] if found.encoding else []
    lines += [f"  audio_dir: {_quoted(found.audio_dir)}"] if found.audio_dir else []
    lines.append("  # exclude: suspects.txt    # the list that `sifivits check -o` writes")
    if recipe != "finetune" and found.bandwidth <= NARROW_HZ:
        note = f"the recordings reach only {found.bandwidth / 1000:.1f} kHz"
        lines += ["audio:", f"  sample_rate: 16000    # {note}"]
    steps = read_layers(recipe, []).recipe["train.max_steps"].value
    if recipe not in CPU_SECONDS:
        time = (
            f"Training takes {steps:,} steps, which is {steps / 3 / 3600:.0f} hours if your GPU "
            "makes 3 steps a second. That speed has not been measured."
        )
        return Advice("\n".join(lines) + "\n", time)
    setup, per_step = CPU_SECONDS[recipe]
    if recipe == "finetune":
        steps *= finetune_step_factor(found.minutes, found.language, base="en")
    if budget is not None:
        steps = max(MIN_STEPS, round((60 * budget - setup) / per_step))
        lines += ["schedule:", f"  steps: {steps}    # for about {budget:g} minutes on a CPU"]
        lines += ["train:", f"  max_steps: {steps}"]
    minutes = (setup + per_step * steps) / 60
    time = f"Training takes about {minutes:.0f} minutes on one CPU core"
    return Advice("\n".join(lines) + "\n", time + (", and less on a GPU." if has_gpu else "."))


def _recipe(found: CorpusStats, budget: float | None, *, has_gpu: bool) -> tuple[str, str]:
    if found.minutes < FROM_SCRATCH_MINUTES:
        if found.frontend == "espeak":
            return "finetune", "That is too little to start from nothing, so a voice is fine-tuned."
        log.warning(
            "With under %d minutes of speech, a voice will slur new sentences. Record more, or "
            "fine-tune a voice with the same front end, as docs/finetuning.md shows.",
            FROM_SCRATCH_MINUTES,
        )
    if not has_gpu:
        return "cpu", "This machine has no GPU, so the small model is used."
    if found.minutes < LARGE_MODEL_MINUTES:
        return "cpu", "The large model needs hours of speech, so the small one is used."
    if budget is not None:
        return "cpu", "Only the small model's training time is known, so that model is used."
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


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is also valid YAML
