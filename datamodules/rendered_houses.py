"""Rendered cube houses: the built-in data of the segmentation recipes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from muntin.datamodules.forked import map_forked
from muntin.datamodules.mask_store import NO_SIGHTINGS, Example, MaskStore
from muntin.datamodules.store import SUBSETS
from muntin.grammar import backdrop, camera, trace
from muntin.grammar.house import House
from muntin.grammar.random_house import random_arrangement
from muntin.grammar.render_house import random_camera, render_house

EMPTY_SHARE = 0.03
"""Of the pictures, those that show no cube."""


def _render(subset: str, side: int, index: int) -> Example:
    rng = np.random.default_rng([SUBSETS.index(subset), index])
    house = random_arrangement(rng)
    view, empty = random_camera(rng, house, side), rng.random() < EMPTY_SHARE
    render = render_house(House({}) if empty else house, view, side, rng, busy=empty or None)
    sightings = NO_SIGHTINGS.copy()
    sightings[1 : len(render.sightings) + 1] = render.sightings
    labels = {"mask": render.classes, "objects": render.cubes.astype(np.uint8), "sightings": sightings}
    return {"image": render.picture, "overlaps": False} | labels


def rendered_houses(subset: str, count: int, side: int) -> MaskStore:
    """The first `count` pictures of a subset. Each subset has its own seeds, and each picture its own house."""

    def make() -> Iterator[Example]:
        _render(subset, side, 0)  # Compiles the renderer once, for all workers.
        return map_forked(partial(_render, subset, side), count, 10, "Rendering houses")

    code = (_render, render_house, random_arrangement, House, backdrop, camera, trace)
    return MaskStore(f"rendered-{subset}-{count}", "", side, code, make)
