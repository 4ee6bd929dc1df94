"""Finding out, now and then, which updates the device has skipped as not finite."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from sifivits.data_utils.corpus import Clip
from sifivits.training.state import State
from sifivits.training.step import Metrics
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)

MOST_UNSEEN = 100  # steps, however rarely the run logs
FP16_STREAK = 30  # the loss scale may need this many halvings
SHOWN = 3


class Taken(NamedTuple):
    step: int
    clips: list[int]
    metrics: Metrics


class SkipWatch:
    def __init__(self, state: State, clips: Sequence[Clip]) -> None:
        self.state, self.clips = state, clips
        self.unseen: list[Taken] = []
        self.streak = self.total = 0  # in this launch

    @property
    def is_due(self) -> bool:
        return len(self.unseen) >= MOST_UNSEEN

    def add(self, step: int, clips: list[int], metrics: Metrics) -> None:
        watched = {k: x for k, x in metrics.items() if k.startswith(("loss/", "grad_norm/"))}
        self.unseen.append(Taken(step, clips, watched))

    def look(self) -> None:
        """On all ranks together."""
        state, taken, self.unseen = self.state, self.unseen, []
        values = iter(torch.stack([x for each in taken for x in each.metrics.values()]).tolist())
        own = [
            ([name for name in each.metrics if not math.isfinite(next(values))], each.clips)
            for each in taken
        ]
        scaled, skipped = state.scaler.is_enabled(), 0
        limit = max(state.config.train.max_skipped_steps, FP16_STREAK * scaled)
        for each, *ranks in zip(taken, *state.world.gather(own), strict=True):
            faults = list(dict.fromkeys(name for names, _ in ranks for name in names))
            self.streak = self.streak + 1 if faults else 0
            if not faults:
                continue
            skipped += 1
            # A gradient is shared by all ranks, but a loss is one rank's own.
            guilty = [clips for names, clips in ranks if _losses(names)]
            rows = (
                str(self.clips[i].row) for clips in guilty or (c for _, c in ranks) for i in clips
            )
            account = f"{', '.join(_losses(faults) or faults)} on the clips {some_of(rows, 64)}"
            if self.streak >= limit:
                state.require_healthy()
                raise UserError(
                    f"{self.streak} updates in a row were not finite. The last, step {each.step}, "
                    f"had {account}. Lower optimizer.learning_rate, use another train.precision, "
                    "or check those clips, and run again to continue from the last checkpoint."
                )
            if skipped <= SHOWN and (guilty or not scaled):  # fp16 gradients overflow routinely
                log.warning(
                    "Step %d skipped an update, as these are not finite: %s.", each.step, account
                )
        self.total += skipped


def _losses(names: list[str]) -> list[str]:
    return [name for name in names if name.startswith("loss/") and name != "loss/generator"]
