"""Lines of sight through a block of the lattice, and how well each cell on them would explain its pixel."""

from dataclasses import dataclass

import numpy as np

from muntin.assembly.views import View
from muntin.grammar.camera import Camera
from muntin.networks.separate import apart

ALIKE = 0.35
"""A pixel's vote is for a cell if it lies this close to that cell's sighting, in cubes."""


@dataclass(frozen=True)
class Block:
    """The cells from `low` on, numbered as in a flat array of this `shape`. The number `size` is no cell."""

    low: np.ndarray
    shape: tuple[int, int, int]

    @classmethod
    def around(cls, cells: np.ndarray, margin: int, above: int = 1) -> Block:
        low = np.r_[cells.min(0)[:2] - margin, 0]
        width, depth, height = (cells.max(0) + 1 + (margin, margin, above) - low).tolist()
        return cls(low, (width, depth, height))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def cells(self) -> np.ndarray:
        return np.asarray(np.indices(self.shape).reshape(3, -1).T + self.low)

    def filled(self, heights: np.ndarray) -> np.ndarray:
        """For each number, whether columns of these heights fill it. A ray always stops at `size`."""
        return np.append(np.arange(self.shape[2]) < heights[..., None], True)

    def cross(self, origins: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which rays meet the block, the cells that each of those passes in turn and then `size`, and the lengths."""
        starts = np.broadcast_to(origins - self.low, rays.shape).astype(np.float32)
        rays = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).astype(np.float32)
        inverse = 1 / np.where(np.abs(rays) < 1e-7, 1e-7, rays)
        ends = -starts * inverse, (np.array(self.shape, np.float32) - starts) * inverse
        enter, leave = np.minimum(*ends).max(1).clip(0), np.maximum(*ends).min(1)
        meets = np.flatnonzero(enter < leave)
        axes = np.repeat(range(3), np.add(self.shape, 1))
        planes = np.concatenate([np.arange(count + 1, dtype=np.float32) for count in self.shape])
        starts, rays, enter, leave = starts[meets], rays[meets], enter[meets, None], leave[meets, None]
        times = (planes - starts[:, axes]) * inverse[meets][:, axes]
        times = np.where((times > enter) & (times < leave), times, leave)
        times.sort(1)
        times = np.hstack([enter, times[:, : (times < leave).sum(1).max(initial=0) + 1], leave])
        middles, lengths, numbers = (times[:, 1:] + times[:, :-1]) / 2, np.diff(times), np.int32(0)
        for axis, count in enumerate(self.shape):
            place = (starts[:, axis, None] + rays[:, axis, None] * middles).astype(np.int32)
            numbers = numbers * count + place.clip(0, count - 1)
        return meets, np.where(lengths > 0, numbers, self.size), lengths


@dataclass(frozen=True)
class Rays:
    """Some pixels of a view.

    Attributes:
        pixels: Their places in the flat picture.
        cells: For each, the cells on its line of sight, as from `Block.cross`.
        lengths: How far it runs in each.
        costs: From 0 to 1, how badly the pixel is explained if that cell is the first with a cube, or none is.
        weight: The share of a cube's face that a pixel stands for.
    """

    pixels: np.ndarray
    cells: np.ndarray
    lengths: np.ndarray
    costs: np.ndarray
    weight: float

    @classmethod
    def of(cls, view: View, camera: Camera, block: Block, per_edge: float) -> Rays:
        """About `per_edge` of them along a cube's edge, or all pixels if there are fewer."""
        (height, width), step = view.foreground.shape, max(1, round(view.cube_pixels / per_edge))
        y, x = np.mgrid[step // 2 : height : step, step // 2 : width : step].reshape(2, -1)
        meets, cells, lengths = block.cross(camera.position, camera.rays(np.column_stack([x, y])))
        y, x = y[meets], x[meets]
        cube = view.foreground[y, x]
        costs = np.where(cells == block.size, cube[:, None], np.float32(1))
        rows, places = np.nonzero((cells < block.size) & (cube > 0.02)[:, None])
        expected = camera.sightings(block.cells + 0.5)[:, :4].astype(np.float32)
        gaps = apart(view.votes[y, x][rows], expected[cells[rows, places]])
        costs[rows, places] -= cube[rows] / (1 + (gaps / ALIKE) ** 4)
        return cls(y * width + x, cells, lengths, costs, (step / view.cube_pixels) ** 2)

    def voted(self) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's best place, and whether that explains its pixel."""
        return self.costs.argmin(1), self.costs.min(1) < 0.5

    def support(self, size: int) -> np.ndarray:
        """For each cell, the area that votes for it, in faces."""
        best, good = self.voted()
        return np.bincount(self.cells[good, best[good]], minlength=size + 1)[:size] * self.weight

    def seen_through(self, size: int) -> np.ndarray:
        """For each cell, the share of its volume that the view looks through."""
        best, good = self.voted()
        before = (np.arange(self.cells.shape[1]) < best[:, None]) & good[:, None]
        return np.asarray(np.bincount(self.cells[before], self.lengths[before], size + 1)[:size] * self.weight)
