"""Rendered windows: the built-in data."""

import sys
from collections.abc import Iterator
from random import Random

import cv2
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from muntin.datamodules.store import Cuts, Marked, Store, Subset, cut_windows
from muntin.files.parallel import cores
from muntin.grammar.canvas import Canvas
from muntin.grammar.random_window import random_window
from muntin.grammar.render_window import MARGIN, TILE, render_window
from muntin.grammar.window import Window

_EDGE = TILE * MARGIN / (1 + 2 * MARGIN)


class _Renders(Dataset[Cuts]):
    def __init__(self, subset: Subset, count: int) -> None:
        self.subset, self.count = subset, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Cuts:
        name = f"rendered-{self.subset}-{index}"
        rng = Random(name)
        tile, structure = render_window(random_window(rng), rng)
        window = Marked(name, (_EDGE, _EDGE, TILE - _EDGE, TILE - _EDGE), structure)
        return cut_windows(Image.fromarray(tile), [window], name, subset=self.subset)


def rendered_store(subset: Subset, count: int) -> Store:
    """The first `count` windows of a subset. Each subset has its own seeds, so no two share a window."""

    def make() -> Iterator[Cuts]:
        # Only Linux forks; elsewhere a worker would take longer to start than to help.
        workers = min(cores(), 16) if count > 1000 and sys.platform == "linux" else 0
        threads = cv2.getNumThreads()
        cv2.setNumThreads(0)
        try:
            loader = DataLoader(_Renders(subset, count), 100, num_workers=workers, collate_fn=list)
            for renders in tqdm(loader, "Rendering windows", unit_scale=100, delay=1, leave=False):
                yield from renders
        finally:
            cv2.setNumThreads(threads)

    return Store.cached(
        f"rendered-{subset}-{count}", "", (_Renders, render_window, random_window, Canvas, Window), make
    )
