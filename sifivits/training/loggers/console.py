"""Training throughput, and the lines that the terminal shows."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from sifivits.config.schema import Config

log = logging.getLogger(__name__)

CONSOLE_LOSSES = {
    "mel": "loss/mel",
    "kl": "loss/kl",
    "dur": "loss/duration",
    "disc": "loss/discriminator",
}
CONSOLE_GROUPS = {  # the title and the decimals of each line of a validation
    "val/": ("validation", 3),
    "voiced_periodicity/": ("voiced_periodicity", 2),
    "unvoiced_periodicity/": ("unvoiced_periodicity", 2),
}


class Throughput:
    """Throughput since the last `read`, without the time spent on validation and saving."""

    def __init__(self, config: Config, device: torch.device) -> None:
        self.frame_seconds = config.audio.hop_length / config.audio.sample_rate
        self.since = time.perf_counter()  # on Windows, `monotonic` may tick only every 16 ms
        self.steps = self.clips = 0
        self.frames = torch.zeros((), dtype=torch.int64, device=device)

    def count(self, frame_lengths: Tensor) -> None:
        self.steps += 1
        self.clips += len(frame_lengths)
        self.frames += frame_lengths.sum()

    def read(self, ranks: int) -> dict[str, float]:
        # Read the frame count before the clock, because reading it waits for the device.
        audio_seconds = int(self.frames) * self.frame_seconds
        seconds = time.perf_counter() - self.since
        metrics = {
            "throughput/steps_per_second": self.steps / seconds,
            "throughput/clips_per_second": self.clips * ranks / seconds,
            "throughput/audio_seconds_per_second": audio_seconds * ranks / seconds,
        }
        self.since += seconds
        self.steps = self.clips = 0
        self.frames.zero_()
        return metrics

    @contextmanager
    def paused(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.since += time.perf_counter() - started


def log_step(step: int, last: int | None, metrics: dict[str, float], time_left: str) -> None:
    parts = [
        f"step {step}" + (f"/{last}" if last else ""),
        f"epoch {metrics['epoch']:.0f}",
        *(f"{label} {metrics[key]:.3f}" for label, key in CONSOLE_LOSSES.items() if key in metrics),
        f"{metrics['throughput/steps_per_second']:.2f} steps/s",
        time_left,
    ]
    log.info("%s", "  ".join(filter(None, parts)))


def log_validation(metrics: dict[str, float]) -> None:
    for group, (title, digits) in CONSOLE_GROUPS.items():
        names = [key.removeprefix(group) for key in metrics if key.startswith(group)]
        if values := [f"{name} {metrics[group + name]:.{digits}f}" for name in names]:
            log.info("%s  %s", title, "  ".join(values))
