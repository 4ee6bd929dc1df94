"""`best.json`, which names the step that validated best. Neither it nor a former best is pruned."""

import json
import logging
import math
from pathlib import Path

from pydantic import BaseModel

from sifivits.checkpoint.files import GeneratorCheckpoint
from sifivits.checkpoint.migration import migrate
from sifivits.config.keys import differences, keys_with
from sifivits.config.schema import Config, Role
from sifivits.utils.errors import UserError
from sifivits.utils.files import write_json

log = logging.getLogger(__name__)

FILE_NAME = "best.json"
# `text_mcd` is noisy, and rises a little as speech gets sharper. Within this, the newer step wins.
TOLERANCE = {"text_mcd": 0.03}


class BestCheckpoint(BaseModel):
    step: int
    value: float  # the lowest so far
    metric: str
    clips: str  # the fingerprint of the validation clips. If it is empty, it matches any


class BestRecord(BaseModel):
    best: BestCheckpoint | None = None
    former: list[int] = []  # steps that were the best by another metric, or on other clips

    @property
    def kept_steps(self) -> set[int]:
        return {*self.former, *([self.best.step] if self.best else [])}

    def add(self, result: BestCheckpoint) -> None:
        lowest = self.best.value if self.best else math.inf
        margin = abs(lowest) * TOLERANCE.get(result.metric, 1e-12)
        if math.isfinite(result.value) and result.value < lowest + margin:
            self.best = result.model_copy(update={"value": min(lowest, result.value)})

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, self.model_dump())


def resumed_record(saved: GeneratorCheckpoint, config: Config, clips: str) -> BestRecord:
    """The stored record. A best that new results cannot be compared with becomes a former best."""
    record = BestRecord(best=saved.content["best"])
    if (path := saved.path.with_name(FILE_NAME)).exists():
        try:
            record = BestRecord.model_validate(migrate(json.loads(path.read_bytes())))
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged. Restore it or remove it.") from error
    if (best := record.best) is None or best.step > saved.content["step"]:
        return BestRecord(former=record.former)
    same_audio = not differences(old=saved.voice.config, new=config).keys() & keys_with(Role.CACHE)
    if best.metric == config.train.keep_best and clips.startswith(best.clips) and same_audio:
        return record
    log.info(
        "Step %d no longer counts as the best, because train.keep_best or the validation clips "
        "have changed. Its files are kept.",
        best.step,
    )
    return BestRecord(former=[*record.former, best.step])
