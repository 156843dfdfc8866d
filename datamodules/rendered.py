"""Rendered windows: the built-in data."""

from collections.abc import Iterator
from functools import partial
from random import Random

from PIL import Image

from muntin.datamodules.forked import map_forked
from muntin.datamodules.store import Cuts, Marked, Store, Subset, cut_windows
from muntin.grammar.canvas import Canvas
from muntin.grammar.random_window import random_window
from muntin.grammar.render_window import MARGIN, TILE, render_window
from muntin.grammar.window import Window

_EDGE = TILE * MARGIN / (1 + 2 * MARGIN)


def _render(subset: Subset, varied: bool, index: int) -> Cuts:
    name = f"rendered-{subset}-{index}"
    rng = Random(name)
    tile, structure = render_window(random_window(rng, varied), rng, varied)
    window = Marked(name, (_EDGE, _EDGE, TILE - _EDGE, TILE - _EDGE), structure)
    return cut_windows(Image.fromarray(tile), [window], name, subset=subset)


def rendered_store(subset: Subset, count: int, varied: bool = False) -> Store:
    """The first `count` windows of a subset. Each subset has its own seeds, so no two share a window."""

    def make() -> Iterator[Cuts]:
        return map_forked(partial(_render, subset, varied), count, 100, "Rendering windows")

    name = f"rendered-{'varied-' * varied}{subset}-{count}"
    return Store.cached(name, "", (_render, render_window, random_window, Canvas, Window), make)
