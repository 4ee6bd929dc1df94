"""The step that has validated best, whose checkpoints are not pruned."""

import logging
import math
from typing import NamedTuple

log = logging.getLogger(__name__)


class Best(NamedTuple):
    step: int
    value: float  # lower is better
    metric: str
    clips: str  # a fingerprint of the validation clips


def still_comparable(best: Best | None, metric: str | None, clips: str) -> Best | None:
    if best is not None and (best.metric, best.clips) != (metric, clips):
        log.warning(
            "Step %d no longer counts as the best, as train.keep_best or the validation clips "
            "have changed. Copy its files if they are to outlast pruning.",
            best.step,
        )
        return None
    return best


def beats(value: float, best: Best | None) -> bool:
    return math.isfinite(value) and (best is None or value < best.value)
