"""What torchrun, accelerate or SLURM tells a process about its place."""

import os
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    rank: int
    size: int
    local_rank: int
    meeting: str


def place_given(folder: Path, processes: int | str) -> Place | None:
    """None unless a launcher has started several processes."""
    given = os.environ
    if "RANK" in given and "WORLD_SIZE" in given:  # first, as torchrun may itself run under srun
        numbers = (given["RANK"], given["WORLD_SIZE"], given.get("LOCAL_RANK", "0"))
        meeting = "env://"
    # srun sets this, and sbatch alone does not. To a shell of `srun --pty`, no task will come.
    elif "SLURM_STEP_NUM_TASKS" in given and "SLURM_PTY_PORT" not in given and processes != 1:
        numbers = (given["SLURM_PROCID"], given["SLURM_STEP_NUM_TASKS"], given["SLURM_LOCALID"])
        # In the run's folder, which all nodes share, so that no address or port is needed.
        launch = "-".join(
            given.get(f"SLURM_{key}", "0") for key in ("JOB_ID", "STEP_ID", "RESTART_COUNT")
        )
        addressed = "MASTER_ADDR" in given and "MASTER_PORT" in given
        meeting = "env://" if addressed else (folder / f".meeting-{launch}").as_uri()
    else:
        return None
    rank, size, local_rank = map(int, numbers)
    return Place(rank, size, local_rank, meeting) if size > 1 else None
