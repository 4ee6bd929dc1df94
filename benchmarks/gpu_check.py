"""`make gpu-check`: test training on this machine's GPUs, and write a report for a bug tracker.

It needs no download. Without a GPU, it runs all but the CUDA tests on the CPU, at small sizes.
"""

import argparse
import json
import math
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

import sifivits
from sifivits.config.keys import DEFAULTS
from sifivits.data_utils import synthetic
from sifivits.training.device import why_no_gpu
from sifivits.utils.files import atomic_write, write_json

ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests" / "tiny.yaml"
SHOWN_LINES, BUDGET_MINUTES = 25, 3
FALLBACK = "Training uses"  # the warning of a fast path that has failed its trial
REPORTED_LINES = (
    "Device:",
    "Batches have",
    "The trials",
    "Resuming",
    "At ",
    f"warning: {FALLBACK}",
)


class CheckError(Exception):
    """The message is the end of the failed command's output."""


class Checks:
    def __init__(self, scratch: Path, gpus: int, deadline: float) -> None:
        self.scratch, self.gpus, self.deadline = scratch, gpus, deadline
        self.filelist = synthetic.write_corpus(scratch / "corpus", clips=100)
        self._processes: list[subprocess.Popen[str]] = []

    def cuda_tests(self) -> str:
        options = ["-q", "-m", "cuda and not slow", "-p", "no:cacheprovider", "--tb=short"]
        output = self._run(["-m", "pytest", *options, ROOT / "tests/training/test_cuda.py"])
        return output.splitlines()[-1]

    def precision(self, name: str) -> str:
        steps = 60 if self.gpus else 30
        settings = [f"train.precision={name}", f"train.max_steps={steps}", "train.compile=null"]
        if FALLBACK in (output := self._run(self._training(name, *settings))):
            raise CheckError(output)
        rows = self._metrics(name)
        first, last = (
            sum(row["loss/mel"] or math.inf for row in part) / 5 for part in (rows[:5], rows[-5:])
        )
        summary = f"The mel loss went from {first:.2f} to {last:.2f} in {steps} steps."
        if not last < first:
            raise CheckError(summary)
        return f"{summary} Skipped steps: {rows[-1]['skipped_steps']}."

    def default_path(self) -> str:
        """What users run: every GPU, graphs of several shapes, a budget, validation and a kill."""
        name, seconds = "default", 60 * BUDGET_MINUTES
        settings = [f"train.budget_minutes={BUDGET_MINUTES}", "train.scoring_share=0"]
        settings += ["train.log_interval=1", "train.eval_interval=10", "train.save_interval=5"]
        if self.gpus:
            settings += ["data.frontend=chars", "data.val_clips=2", "train.batch_size=4"]
        else:
            settings += ["train.max_steps=100000", "train.processes=2", "train.num_workers=1"]
            settings += [f"schedule.epoch_decay={DEFAULTS['schedule.epoch_decay']}"]  # for a cosine
        command = self._training(name, *settings, config="22khz" if self.gpus else TINY)
        started, process = time.monotonic(), self._start(command)
        while not (self.scratch / name / "G_15.pth").exists():
            if process.poll() is not None or time.monotonic() > self.deadline:
                raise CheckError(f"{self._finish(process)}\nThe run ended before its kill.")
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
        before_kill = time.monotonic() - started
        output = self._public(process.communicate()[0]) + self._run(command)
        rows = [row for row in self._metrics(name) if "loss/mel" in row]
        if [row["step"] for row in rows] != list(range(1, len(rows) + 1)):
            raise CheckError("The resumed run did not log each step once.")
        lines = [line for line in output.splitlines() if line.startswith(REPORTED_LINES)]
        lines.append(
            f"It was killed after {before_kill:.0f} s, at step 15. With a budget of "
            f"{seconds:.0f} s, it made {len(rows)} steps in {time.monotonic() - started:.0f} s."
        )
        if FALLBACK in output:
            raise CheckError("\n".join(lines))
        return "\n".join(lines)

    def speed(self) -> str:
        memory = torch.cuda.get_device_properties(0).total_memory if self.gpus else 0
        batch_size = 32 if memory > 30e9 else 8 if memory > 10e9 else 2
        options = ["-c", "22khz" if self.gpus else TINY, f"--batch-size={batch_size}"]
        output = self._run([ROOT / "benchmarks/speed.py", *options, "--no-loader"])
        if FALLBACK in output:  # the fast path failed, so both sides were plain
            raise CheckError(output)
        return output

    def close(self) -> None:
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

    def _training(self, name: str, *settings: str, config: object = TINY) -> list[object]:
        places = [f"data.train={self.filelist}", f"run.root={self.scratch}"]
        places += [f"data.cache_dir={self.scratch}", "train.keep_checkpoints=5"]
        return ["-m", "sifivits", "train", "-c", config, "-m", name, *places, *settings]

    def _metrics(self, name: str) -> list[dict[str, float]]:
        content = (self.scratch / name / "metrics.jsonl").read_bytes()
        return [json.loads(line) for line in content.split(b"\n")[:-1]]

    def _start(self, arguments: list[object]) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            cwd=ROOT,
            env=os.environ | {"HF_HUB_OFFLINE": "1", "COLUMNS": "100"},
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def _run(self, arguments: list[object]) -> str:
        return self._finish(self._start(arguments))

    def _finish(self, process: "subprocess.Popen[str]") -> str:
        try:
            output, _ = process.communicate(timeout=max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate()[0] + "\nThe time ran out. Raise MINUTES, and run again."
        output = self._public(output)
        if process.returncode:
            raise CheckError("\n".join(output.splitlines()[-SHOWN_LINES:]))
        return output.rstrip()

    def _public(self, output: str) -> str:
        for place, label in {self.scratch: "<tmp>", ROOT: "<repository>", Path.home(): "~"}.items():
            output = output.replace(str(place), label)
        return output


class Report:
    """Both files are written again after each check, so that a crash loses nothing."""

    def __init__(self, stem: Path, machine: dict[str, str]) -> None:
        self.stem, self.machine, self._lock = stem, machine, threading.Lock()
        self.results: dict[str, dict[str, object]] = {}

    def add(self, name: str, check: Callable[[], str]) -> bool:
        started = time.monotonic()
        self._write(name, {"status": "not finished", "seconds": 0, "output": ""})
        try:
            status, output = "passed", check()
        except CheckError as error:
            status, output = "FAILED", str(error)
        seconds = round(time.monotonic() - started)
        self._write(name, {"status": status, "seconds": seconds, "output": output})
        print(f"{name}: {status} ({seconds} s)", flush=True)
        return status == "passed"

    def _write(self, name: str, result: dict[str, object]) -> None:
        with self._lock:
            self.results[name] = result
            lines = ["# sifivits GPU check", ""]
            lines += [f"- **{key}:** {value}" for key, value in self.machine.items()]
            for title, (status, seconds, output) in (
                (k, v.values()) for k, v in self.results.items()
            ):
                lines += ["", f"## {title}: {status} ({seconds} s)", "", "```", str(output), "```"]
            with atomic_write(self.stem.with_suffix(".md")) as file:
                file.write("\n".join([*lines, ""]).encode())
            content = {"machine": self.machine, "checks": self.results}
            write_json(self.stem.with_suffix(".json"), content)


def describe_machine(problem: str | None) -> dict[str, str]:
    machine = {
        "Versions": f"sifivits {sifivits.__version__}, torch {torch.__version__}, "
        f"Python {platform.python_version()}, {platform.platform()}",
        "GPU": f"none was used, because {problem}. Everything ran on the CPU, at small sizes"
        if problem
        else ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count()))),
    }
    if shutil.which("nvidia-smi"):
        query = [
            "nvidia-smi",
            "--query-gpu=name,driver_version,memory.total",
            "--format=csv,noheader",
        ]
        machine["nvidia-smi"] = subprocess.run(
            query, capture_output=True, encoding="utf-8"
        ).stdout.strip()
    return machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-check"))
    parser.add_argument("--minutes", type=float, default=10, help="the limit for all checks")
    arguments = parser.parse_args()
    deadline, problem = time.monotonic() + 60 * arguments.minutes - 15, why_no_gpu()
    report = Report(arguments.output, describe_machine(problem))
    print(f"GPU: {report.machine['GPU']}.", flush=True)
    if problem:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory(prefix="sifivits-") as scratch:
        checks = Checks(Path(scratch), 0 if problem else torch.cuda.device_count(), deadline)
        has_bf16 = problem or torch.cuda.is_bf16_supported(including_emulation=False)
        precisions = ["bf16", "fp16", "fp32"] if has_bf16 else ["fp16", "fp32"]
        quick = {
            **({} if problem else {"CUDA tests": checks.cuda_tests}),  # they would all skip
            **{f"Training in {name}": partial(checks.precision, name) for name in precisions},
        }
        pool = ThreadPoolExecutor(min(len(quick), 1 + len(os.sched_getaffinity(0)) // 3))
        try:
            passed = [report.add("The default path, with a kill", checks.default_path)]
            passed += pool.map(report.add, quick, quick.values())
            passed.append(report.add("The fast step against the plain step", checks.speed))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            checks.close()
    print(f"The report is in {arguments.output.with_suffix('.md')}.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
