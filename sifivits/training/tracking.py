"""A copy of the records in Weights & Biases."""

import uuid
from pathlib import Path
from typing import Any

from sifivits.config.schema import Config
from sifivits.utils.errors import UserError
from sifivits.utils.extras import from_extra
from sifivits.utils.files import atomic_write, read_text

STEP = "train/step"  # W&B's own step cannot go back, as ours does on resuming


class Tracker:
    def __init__(self, config: Config, folder: Path) -> None:
        self._wandb = from_extra("wandb", "wandb")
        identity = folder / "wandb" / "run_id"
        if not identity.exists():
            with atomic_write(identity) as file:
                file.write(uuid.uuid4().hex.encode())
        try:
            self._run = self._wandb.init(
                project=config.run.wandb_project,
                name=folder.name,
                id=read_text(identity),
                resume="allow",
                dir=folder,
                config=config.model_dump(mode="json"),
                allow_val_change=True,
                settings=self._wandb.Settings(console="off"),  # it would take the progress bar
            )
        except self._wandb.Error as error:
            raise UserError(
                f"run.wandb_project: {str(error).rstrip('.')}. "
                "Run `wandb login`, or set WANDB_MODE=offline."
            ) from error
        self._run.define_metric("*", step_metric=STEP)

    def add(self, step: int, values: dict[str, Any]) -> None:
        self._run.log({STEP: step, **values})

    def add_files(self, step: int, files: dict[str, Path]) -> None:
        kinds = {".wav": self._wandb.Audio, ".png": self._wandb.Image}
        self.add(step, {tag: kinds[path.suffix](str(path)) for tag, path in files.items()})

    def close(self) -> None:
        self._run.finish()
