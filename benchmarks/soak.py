"""One run killed at random, against an unbroken one: `python benchmarks/soak.py OUT [--kills 50]`.

Every step is saved, and half of the kills wait for a save to begin.
"""

import argparse
import json
import logging
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sifivits.checkpoint.files import NETWORKS, checkpoint_path, load_checkpoint, saved_steps


def wait_until(ready: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    while not ready():
        if process.poll() is not None:
            raise SystemExit(f"The run ended by itself, with status {process.returncode}.")
        time.sleep(0.0005)


def kill_at_random(command: list[str], run: Path, draw: random.Random) -> bool:
    """Returns whether it was caught in a save."""

    def logged() -> int:
        return (
            (run / "train.log").read_bytes().count(b"Device:")
            if run.joinpath("train.log").exists()
            else 0
        )

    launches, newest = logged(), saved_steps(run)[:1]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: logged() > launches, process)
            if draw.random() < 0.8:  # the others die while they resume
                wait_until(lambda: saved_steps(run)[:1] > newest, process)
            time.sleep(draw.uniform(0, 1))
            if draw.random() < 0.5:
                wait_until(lambda: any(run.glob("*.partial")), process)
                time.sleep(draw.uniform(0, 0.03))
        finally:
            process.kill()
    return any(run.glob("*.partial"))


def check_same(killed: Path, unbroken: Path, steps: int) -> None:
    for name in NETWORKS:
        one, other = (load_checkpoint(checkpoint_path(x, name, steps)) for x in (killed, unbroken))
        for part in (
            lambda x: x["model"],
            lambda x: x["optimizer"]["state"],
            lambda x: x.get("average", {}),
        ):
            torch.testing.assert_close(part(one), part(other), rtol=0, atol=0)
    lines = (killed / "metrics.jsonl").read_bytes().splitlines()
    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # it warns of every restart
    board = EventAccumulator(str(killed), size_guidance={"scalars": 0}).Reload()
    for place, found in {
        "metrics.jsonl": [json.loads(line)["step"] for line in lines],
        "TensorBoard": [event.step for event in board.Scalars("loss/mel")],
    }.items():
        if found != list(range(1, steps + 1)):
            raise SystemExit(f"{place} does not have each step once: {found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for the two runs")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-c", "--config", default="demo")
    parser.add_argument("--kills", type=int, default=50)
    arguments = parser.parse_intermixed_args()
    killed, unbroken = arguments.folder / "killed", arguments.folder / "unbroken"

    def command(run: Path, steps: object) -> list[str]:
        often = ["train.save_interval=1", "train.log_interval=1", "train.eval_interval=40"]
        settings = [f"run.root={run.parent}", f"train.max_steps={steps}", *often]
        # Otherwise each run's schedule would follow its length.
        settings += ["schedule.name=cosine", "schedule.steps=600"]
        train = [sys.executable, "-m", "sifivits", "train", "-c", arguments.config, "-m", run.name]
        return [*train, *settings, *arguments.overrides]

    draw = random.Random(0)
    in_a_save = sum(
        kill_at_random(command(killed, "null"), killed, draw) for _ in range(arguments.kills)
    )
    steps = max(saved_steps(killed), default=0) + 3
    for run in (killed, unbroken):
        subprocess.run(command(run, steps), check=True, stderr=subprocess.DEVNULL)
    check_same(killed, unbroken, steps)
    print(f"{arguments.kills} kills, {in_a_save} of them in a save: identical at step {steps}.")


if __name__ == "__main__":
    main()
