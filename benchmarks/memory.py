"""Memory over a long run: `python benchmarks/memory.py -c cpu data.train=LIST ...`.

The arguments are those of `sifivits train`. Only its own process is watched, so leave
`train.num_workers` at 0 to include the loader. It needs Linux.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

PARTS = 10


def resident_megabytes(process_id: int) -> float:
    pages = int(Path(f"/proc/{process_id}/statm").read_bytes().split()[1])
    return pages * resource.getpagesize() / 1e6


def main() -> None:
    sizes = []
    with subprocess.Popen([sys.executable, "-m", "sifivits", "train", *sys.argv[1:]]) as process:
        while process.poll() is None:
            sizes.append(resident_megabytes(process.pid))
            time.sleep(1)
    if process.returncode:
        raise SystemExit(process.returncode)
    if len(sizes) < PARTS:
        raise SystemExit("The run was too short to tell. Use a new -m, or raise train.max_steps.")
    medians = (f"{np.median(part):.0f}" for part in np.array_split(sizes, PARTS))
    print(f"Median MB in each tenth of {len(sizes) / 60:.0f} minutes:", *medians)
    print(f"At most {max(sizes):.0f} MB.")


if __name__ == "__main__":
    main()
