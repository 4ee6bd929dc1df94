"""`best.json` in a run folder, which names the step that validated best."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from sifivits.utils.errors import UserError
from sifivits.utils.files import write_json

FILE_NAME = "best.json"


class BestCheckpoint(BaseModel):
    step: int
    value: float  # the lowest so far
    metric: str
    clips: str | None  # the fingerprint of the validation clips, if it is known


class BestRecord(BaseModel):
    best: BestCheckpoint | None = None
    former: list[int] = []  # steps that were the best by another metric, or on other clips

    @property
    def kept_steps(self) -> set[int]:
        return {*self.former, *([self.best.step] if self.best else [])}


def read_best(folder: Path) -> BestRecord | None:
    if not (path := folder / FILE_NAME).exists():
        return None
    try:
        return BestRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is damaged. Restore it or remove it.") from error


def write_best(folder: Path, record: BestRecord) -> None:
    write_json(folder / FILE_NAME, record.model_dump())
