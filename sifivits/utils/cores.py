"""How many cores there are to use."""

import os


def available_cores() -> int:
    """The cores that this process may use, which on a shared box is fewer than it has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_threads() -> int:
    """For a library that does not heed OMP_NUM_THREADS itself."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else available_cores()
