"""The run's best checkpoint by validation. It is never pruned, and neither is a former best."""

import logging
import math
from pathlib import Path

from sifivits.checkpoint.best import BestCheckpoint, BestRecord, read_best
from sifivits.checkpoint.files import GeneratorCheckpoint
from sifivits.config.keys import differences, keys_with
from sifivits.config.schema import Config, Role

log = logging.getLogger(__name__)

# `text_mcd` is noisy, and rises a little as speech gets sharper. Within this, the newer step wins.
TOLERANCE = {"text_mcd": 0.03}


def resumed_record(
    folder: Path, saved: GeneratorCheckpoint, config: Config, clips: str
) -> BestRecord:
    """The stored record. A best that new results cannot be compared with becomes a former best."""
    record = read_best(folder) or BestRecord(best=saved.content["best"])
    if (best := record.best) is None or best.step > saved.content["step"]:
        return BestRecord(former=record.former)
    same_audio = not differences(old=saved.voice.config, new=config).keys() & keys_with(Role.CACHE)
    if best.metric == config.train.keep_best and best.clips in (None, clips) and same_audio:
        return record
    log.info(
        "Step %d no longer counts as the best, because train.keep_best or the validation clips "
        "have changed. Its files are kept.",
        best.step,
    )
    return BestRecord(former=[*record.former, best.step])


def after_validation(record: BestRecord, result: BestCheckpoint) -> BestRecord:
    lowest = record.best.value if record.best else math.inf
    if math.isfinite(result.value) and result.value < lowest + abs(lowest) * TOLERANCE.get(
        result.metric, 1e-12
    ):
        best = result.model_copy(update={"value": min(lowest, result.value)})
        return BestRecord(best=best, former=record.former)
    return record
