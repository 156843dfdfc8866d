"""The heights of the columns whose picture, from each camera, best matches what the network sees."""

from dataclasses import dataclass

import numpy as np

from muntin.assembly.pose import clear_cubes, locate
from muntin.assembly.rays import Block, Rays
from muntin.assembly.views import View
from muntin.grammar.camera import Camera

PROOF = 0.05
"""A column is raised only if that explains this much more of the photos, in faces of a cube."""

REACH = 16
"""Cubes are looked for within this many cells of the house's middle, and this many layers."""


@dataclass(frozen=True)
class Fit:
    """Over the columns of `block`: their heights, and the heights up to which the photos would look the same."""

    cameras: list[Camera]
    block: Block
    heights: np.ndarray
    possible: np.ndarray
    cost: float


def fit_heights(views: list[View], cameras: list[Camera]) -> Fit:
    """Start from the cells that pixels vote for, and change one column at a time until none gains by it."""
    found = np.vstack([locate(camera, clear_cubes(view)[0]) for view, camera in zip(views, cameras, strict=True)])
    middle = np.r_[np.median(found[:, :2], 0), 0].astype(int)
    block = Block.around(found.clip(middle - REACH, middle + REACH), 1)
    bundles = [Rays.of(view, camera, block, 14) for view, camera in zip(views, cameras, strict=True)]
    support = np.sum([rays.support(block.size) for rays in bundles], 0).reshape(block.shape)
    heights = ((support > 2 * PROOF) * np.arange(1, block.shape[2] + 1)).max(2).ravel()
    columns, possible = _Columns(bundles, block), heights.copy()
    for _ in range(8):
        before = heights.copy()
        for column in np.argsort(-heights, stable=True).tolist():
            costs = columns.costs(heights, column)
            alike = costs <= costs.min() + PROOF
            heights[column] = alike.argmax()
            possible[column] = heights[column] + np.append(alike[heights[column] :], False).argmin() - 1
        if (heights == before).all():
            break
    # What lies outside the block stays unexplained.
    outside = sum(view.foreground.sum() / view.cube_pixels**2 for view in views) - columns.total(0 * heights)
    shape = block.shape[:2]
    return Fit(cameras, block, heights.reshape(shape), possible.reshape(shape), columns.total(heights) + outside)


class _Columns:
    """All views' rays, indexed by the columns that they cross."""

    def __init__(self, bundles: list[Rays], block: Block) -> None:
        length, self.block = max(rays.cells.shape[1] for rays in bundles), block

        def stacked(tables: list[np.ndarray]) -> np.ndarray:
            return np.vstack([np.hstack([table, table[:, -1:].repeat(length - table.shape[1], 1)]) for table in tables])

        self.cells = stacked([rays.cells for rays in bundles])
        self.weighted = stacked([rays.costs * np.float32(rays.weight) for rays in bundles])
        crossed = np.zeros((block.size // block.shape[2] + 1, len(self.cells)), bool)
        crossed[self.cells // block.shape[2], np.arange(len(self.cells))[:, None]] = True
        self.rows = [np.flatnonzero(row) for row in crossed]

    def total(self, heights: np.ndarray) -> float:
        first = self.block.filled(heights)[self.cells].argmax(1)
        return float(self.weighted[np.arange(len(first)), first].sum())

    def costs(self, heights: np.ndarray, column: int) -> np.ndarray:
        """For each height of one column, the cost of the rays that reach it, with the other columns as they are."""
        layers, rows = self.block.shape[2], self.rows[column]
        filled, cells = self.block.filled(heights), self.cells[rows]
        filled[column * layers : (column + 1) * layers] = False
        first = filled[cells].argmax(1)
        ray, place = np.nonzero((cells // layers == column) & (np.arange(cells.shape[1]) < first[:, None]))
        level, costs = cells[ray, place] % layers, np.zeros(layers + 1)
        for k in range(layers):  # Each cube in turn takes the rays that meet it before anything else.
            some, at = ray[level == k], place[level == k]
            some, at = some[at < first[some]], at[at < first[some]]
            costs[k + 1] = costs[k] + (self.weighted[rows[some], at] - self.weighted[rows[some], first[some]]).sum()
            first[some] = at
        return costs
