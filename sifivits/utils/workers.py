"""Work on every core, for functions that release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from sifivits.utils.cores import available_cores
from sifivits.utils.terminal import progress_bar

AHEAD = 8  # items for each thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], total: int, title: str
) -> Iterator[Result]:
    """In order, under a progress bar. Only a few items wait, so memory and Ctrl-C stay quick."""
    threads = available_cores()
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        with progress_bar() as bar:
            task = bar.add_task(title, total=total, note="")
            for item in items:
                waiting.append(pool.submit(function, item))
                waiting[-1].add_done_callback(lambda _: bar.advance(task))
                if len(waiting) > AHEAD * threads:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)
    finally:
        pool.shutdown(cancel_futures=True)
