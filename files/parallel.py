"""Reading many files on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from muntin.files.progress import progress


def cores() -> int:
    """The cores that this process may use."""
    return os.process_cpu_count() or 1


def map_ahead[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], doing: str | None
) -> Iterator[Result]:
    """`map` on threads, in order, with a progress bar, holding only a few results at a time."""
    chunk = max(1, min(len(items) // 500, 32))
    return map_chunks(lambda some: [work(item) for item in some], items, chunk, min(cores(), 16), doing)


def map_chunks[Item, Result](
    work: Callable[[Sequence[Item]], list[Result]],
    items: Sequence[Item],
    chunk: int,
    workers: int,
    doing: str | None,
    stop: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """`map_ahead` for work that takes `chunk` items at once, and returns a result for each.

    After an error or Ctrl-C, `stop` is called before the threads are waited for.
    """
    waiting: deque[Future[list[Result]]] = deque()
    bar = progress(None, doing, len(items))
    with ThreadPoolExecutor(workers) as pool, bar:
        try:
            for start in range(0, len(items), chunk):
                waiting.append(pool.submit(work, items[start : start + chunk]))
                while waiting and (len(waiting) > 2 * workers or start + chunk >= len(items)):
                    results = waiting.popleft().result()
                    bar.update(len(results))
                    yield from results
        except Exception, KeyboardInterrupt:
            stop()
            raise
