"""Reading many files on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(work: Callable[[Item], Result], items: Sequence[Item], doing: str) -> Iterator[Result]:
    """`map` on threads, in order, with a progress bar, holding only a few results at a time."""
    workers = min(cores(), 16)
    chunk = max(1, min(len(items) // 500, 32))
    waiting: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(workers) as pool, tqdm(total=len(items), desc=doing, delay=1, leave=False) as bar:
        for start in range(0, len(items), chunk):
            waiting.append(pool.submit(lambda some: [work(item) for item in some], items[start : start + chunk]))
            while waiting and (len(waiting) > 2 * workers or start + chunk >= len(items)):
                results = waiting.popleft().result()
                bar.update(len(results))
                yield from results
