"""Slow writing on a thread of its own."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Background:
    """One job at a time, so that they cannot pile up. A job's error is raised by a later call."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        self.wait()
        self._job = self._pool.submit(job)

    def check(self) -> None:
        if self._job is not None and self._job.done():
            self.wait()

    def wait(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.result()

    def close(self) -> None:
        try:
            self.wait()
        finally:
            self._pool.shutdown()
