"""Rendering on all cores."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import cv2
from torch import Generator
from torch.utils.data import DataLoader

from muntin.files.parallel import cores
from muntin.files.progress import progress


def map_forked[Result](make: Callable[[int], Result], count: int, chunk: int, doing: str) -> Iterator[Result]:
    """`make` of each number below `count`, in order. Forked processes share the work if it is over ten chunks."""
    # Only Linux forks; elsewhere a worker would take longer to start than to help.
    workers = min(cores(), 16) if count > 10 * chunk and sys.platform == "linux" else 0
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        numbers: Any = range(count)
        # With its own generator, a cold cache leaves the run's random numbers as a warm one does.
        loader = DataLoader(
            numbers,
            chunk,
            num_workers=workers,
            collate_fn=lambda some: list(map(make, some)),
            multiprocessing_context="fork" if workers else None,
            generator=Generator(),
        )
        for results in progress(loader, doing, scale=chunk):
            yield from results
    finally:
        cv2.setNumThreads(threads)
