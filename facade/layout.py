"""Aligning one wall's windows in rows and columns, and keeping them apart and on the wall."""

import numpy as np
import shapely

from muntin.facade.build import CLEAR
from muntin.facade.grouping import MOST, equal, within

NUDGE = 0.2
"""Centres within this share of a window's size of each other line up."""

SAME = 0.07
"""A window within this share of its cluster's size takes that size."""

APART = 3 * CLEAR


def aligned(boxes: np.ndarray, clusters: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Boxes whose rows share a level and whose columns a centre. `typical` is the size of each one's cluster."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    for axis in (0, 1):
        reach, order = NUDGE * np.median(sizes[:, axis]), centres[:, axis].argsort(kind="stable")
        for some in np.array_split(order, len(order) // MOST + 1):
            for line in (some[part] for part in equal(within(centres[some, axis, None], reach))):
                centres[line, axis] = np.median(centres[line, axis])
                for alike in (line[part] for part in equal(clusters[line].tolist())):
                    sizes[alike, axis] = np.median(sizes[alike, axis])
    sizes = np.where(np.abs(sizes / typical - 1) < SAME, typical, sizes)
    return np.c_[centres - sizes / 2, centres + sizes / 2]


def fitted(boxes: np.ndarray, outline: shapely.Geometry) -> np.ndarray:
    """The boxes, trimmed to lie on the wall and apart. One that would lose too much, the later of two, becomes NaN."""
    inside, wanted = outline.buffer(-APART, join_style="mitre"), boxes[:, 2:] - boxes[:, :2]
    boxes = np.clip(boxes, np.tile(inside.bounds[:2], 2) + 1e-6, np.tile(inside.bounds[2:], 2) - 1e-6)
    for place in np.flatnonzero(~shapely.contains(inside, shapely.box(*boxes.T))):
        size = np.tile(wanted[place], 2) * (1, 1, -1, -1)
        trims = (boxes[place] + size * share * sides for share in (0.05, 0.1, 0.2, 0.3) for sides in (*np.eye(4), 0.5))
        boxes[place] = next((trim for trim in trims if inside.contains(shapely.box(*trim))), np.nan)
    for first, second in _near(boxes, APART):
        overlap = (
            np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2]) + APART
        )
        if overlap.min() > 0:  # Never where one is NaN.
            shares = overlap / np.minimum(wanted[first], wanted[second])
            if shares[axis := int(shares.argmin())] > 0.5:
                boxes[second] = np.nan
            else:
                low, high = sorted((first, second), key=lambda place: boxes[place, axis])
                boxes[low, axis + 2] -= overlap[axis] / 2
                boxes[high, axis] += overlap[axis] / 2
    boxes[~((boxes[:, 2:] - boxes[:, :2]) > np.maximum(0.4 * wanted, APART)).all(1)] = np.nan
    return boxes


def room(boxes: np.ndarray, most: float) -> np.ndarray:
    """Half the gap from each box to its nearest neighbour, up to `most`."""
    gaps = np.full(len(boxes), 2 * most)
    for pair in _near(boxes, 2 * most):
        gap = (boxes[pair, :2].max(0) - boxes[pair, 2:].min(0)).max()
        gaps[pair] = np.minimum(gaps[pair], gap)
    return gaps / 2


def _near(boxes: np.ndarray, reach: float) -> np.ndarray:
    """The pairs of boxes within `reach` of each other along both axes, in order."""
    shapes = shapely.box(*(boxes + np.array([-1, -1, 1, 1]) * reach / 2).T)
    pairs = shapely.STRtree(shapes).query(shapes).T
    return np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)
