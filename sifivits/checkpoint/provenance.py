"""Where a voice comes from, and the figures that its run folder holds about it."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sifivits.utils.files import read_json, write_json

METRICS_FILE, FIGURES_FILE = "metrics.jsonl", "figures.json"

Figures = dict[str, dict[str, float]]  # by what measured them, and then by name


class Terms(BaseModel):
    """The licence and the credit of one voice."""

    name: str
    licence: str | None = None
    credit: str | None = None


class Provenance(BaseModel):
    """Every field may be unknown."""

    version: str | None = None  # of sifivits
    frontend_version: str | None = None  # that read the transcripts in the latest launch
    step: int | None = None
    seconds: dict[str, float] = {}  # of training speech, by speaker
    parent: str | None = None  # the checkpoint that the run was branched from, as `run/G_5.pth`
    bases: list[Terms] = []  # the voice that it was fine-tuned from, then that voice's base
    licence: str | None = None
    credit: str | None = None
    figures: Figures = {}  # only in an export; a run folder has them in files of their own


def eval_folder(run: Path, step: int) -> Path:
    return run / "eval" / f"step_{step:07d}"


def read_metrics(run: Path, last_step: int) -> list[tuple[bytes, dict[str, Any]]]:
    """The complete rows of `metrics.jsonl` up to a step, each as written and as parsed."""
    path, rows = run / METRICS_FILE, []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            if (row := json.loads(line))["step"] <= last_step:
                rows.append((line, row))
        except (LookupError, TypeError, ValueError, RecursionError):
            continue  # a note or an incomplete line, which resuming the run reports
    return rows


def read_figures(run: Path, step: int) -> Figures:
    """What validation and `sifivits eval` have measured at this step."""
    validation = {
        name.removeprefix("val/"): value
        for _, row in read_metrics(run, step)
        for name, value in row.items()
        if row["step"] == step and name.startswith("val/") and value is not None
    }
    return ({"validation": validation} if validation else {}) | _eval_figures(run, step)


def add_figures(run: Path, step: int, figures: Figures) -> None:
    write_json(eval_folder(run, step) / FIGURES_FILE, _eval_figures(run, step) | figures)


def _eval_figures(run: Path, step: int) -> Figures:
    path, advice = eval_folder(run, step) / FIGURES_FILE, "Remove it, and run sifivits eval again."
    return read_json(path, Figures, advice) if path.is_file() else {}
