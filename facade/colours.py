"""A cluster's colours, from its windows' patches."""

from itertools import pairwise

import numpy as np

from muntin.facade.scene import Materials
from muntin.facade.sightings import Sightings
from muntin.grammar.structure import PATCH, Structure

SAMPLED = 7
SEARCH = 6
"""A bar is looked for within this many patch pixels of its place."""


def materials(seen: Sightings, structure: Structure, legible: bool) -> Materials:
    """The median over the cluster's most legible windows. An illegible opening is all of its inside's colour."""
    best = np.argsort(-seen.legible, kind="stable")[:SAMPLED]
    found = [
        _colours(seen.patches[place].astype(np.float32), seen.opening[place], structure, legible) for place in best
    ]
    frame, glass, border = (f"#{bytes(colour).hex()}" for colour in np.median(found, 0).round().astype(np.uint8))
    return Materials(frame=frame, glass=glass, border=border)


def _colours(patch: np.ndarray, box: np.ndarray, structure: Structure, legible: bool) -> list[np.ndarray]:
    (x0, y0), (x1, y1) = (
        np.clip(box[:2], 2, 16).round().astype(int),
        np.clip(box[2:], 48, PATCH - 2).round().astype(int),
    )
    beside = np.concatenate([patch[y0:y1, max(x0 - 4, 0) : x0 - 1], patch[y0:y1, x1 + 1 : x1 + 4]], 1)
    inside, border = patch[y0:y1, x0:x1], _median(beside)
    if not legible:
        return [_median(inside[4:-4, 4:-4])] * 2 + [border]
    height, width = inside.shape[:2]
    levels = (
        np.array([0, structure.transom, 1] if structure.transom else np.linspace(0, 1, structure.rows + 1)) * height
    )
    posts = np.linspace(0, width, structure.cols + 1)
    down, across = (
        np.concatenate([np.linspace(a, b, 9)[3:6] for a, b in pairwise(edges)]).astype(int) for edges in (levels, posts)
    )
    glass = _median(inside[np.ix_(down, across)])
    # Each upright and level line's colour.
    upright = np.median(inside[int(levels[1]) if structure.transom and structure.transom < 0.6 else 4 : -4], 0)
    level = np.median(inside[:, 4:-4], 1)
    bars = [(upright, at) for at in posts[1:-1]] + [(level, at) for at in levels[1:-1]]
    found = [_ridge(colours, at) for colours, at in bars or [(upright, SEARCH), (upright, width - SEARCH)]]
    # Blur mixes a thin bar with the glass, so the bars that stand out most are the truest.
    found.sort(key=lambda ridge: -ridge[0])
    return [found[len(found) // 4][1], glass, border]


def _ridge(colours: np.ndarray, at: float) -> tuple[float, np.ndarray]:
    """Of the lines near `at`, the one that differs most from both its sides in one way: by how much, and its colour."""
    places = np.arange(max(int(at) - SEARCH, 0), min(int(at) + SEARCH + 1, len(colours)))
    before, after = (colours[places] - colours[np.clip(places + step, 0, len(colours) - 1)] for step in (-4, 4))
    heights = (before * after).sum(1)
    return float(heights.max()), colours[places[heights.argmax()]]


def _median(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(np.median(pixels.reshape(-1, 3), 0))
