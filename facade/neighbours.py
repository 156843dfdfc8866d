"""What other buildings hide of a wall. Aerial textures paint such places with whatever stood in front."""

from collections.abc import Iterable
from typing import IO

import numpy as np
import shapely

from muntin.facade.model import Building
from muntin.facade.walls import Wall, area_vectors

GAP = 0.4
"""A wall is hidden where something stands within this many metres before it."""


class Neighbours:
    """Every building's triangles, kept in `file` and not in memory, and its height."""

    def __init__(self, buildings: Iterable[Building], grain: float, file: IO[bytes]) -> None:
        self.gap, self.starts, bounds = GAP + grain, [0], []
        self.heights: list[float] = []
        for building in buildings:
            corners = building.corners()
            self.heights += [float(np.ptp(corners[..., 2]))] if len(corners) else []
            file.write(corners.tobytes())
            self.starts.append(self.starts[-1] + len(corners))
            bounds.append(shapely.box(*corners.min((0, 1))[:2], *corners.max((0, 1))[:2]) if len(corners) else None)
        file.flush()
        self.tree = shapely.STRtree(bounds)
        self.corners = np.memmap(file, float, "r").reshape(-1, 3, 3) if self.starts[-1] else np.zeros((0, 3, 3))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def hiding(self, wall: Wall, own: int) -> shapely.Geometry:
        """The shape on a wall of the building at place `own` that faces another wall, or lies in another building."""
        foot = shapely.linestrings(wall.lift(np.array([(0, 0, 0), (wall.size[0], 0, 0)]))[:, :2])
        covers = []
        for other in self.tree.query(foot, "dwithin", self.gap):
            corners = (
                np.asarray(self.corners[self.starts[other] : self.starts[other + 1]]) - wall.origin
            ) @ wall.axes.T
            base = corners[..., 1].min()
            low, high = corners.min(1), corners.max(1)
            corners = corners[(high[:, 0] > 0) & (low[:, 0] < wall.size[0]) & (low[:, 2] < self.gap)]
            sides = area_vectors(corners)
            sides /= np.linalg.norm(sides, axis=1, keepdims=True) + 1e-12
            # A building's own far side of a thin wall also faces back, from behind.
            behind = 0.01 if other == own else self.gap / 2
            facing = (sides[:, 2] < -0.95) & (corners[..., 2].min(1) > -behind) & (corners[..., 2].mean(1) < self.gap)
            own_face = (np.abs(corners[..., 2]).max(1) < 0.01) & (other == own and bool(wall.back or wall.turned))
            covers += shapely.polygons(corners[facing & ~own_face][..., :2]).tolist()
            if other != own:  # Its own eaves hide nothing.
                covers += self._under(corners[sides[:, 1] > 0.2], base)
        return shapely.union_all(shapely.make_valid(np.array(covers, object)), grid_size=1e-4)

    def _under(self, roofs: np.ndarray, base: float) -> list[shapely.Geometry]:
        """From the ground up to where these triangles cross the plane `gap` before the wall."""
        start, end = roofs, np.roll(roofs, 1, 1)
        crosses = (start[..., 2] > self.gap) != (end[..., 2] > self.gap)
        start, end = start[crosses], end[crosses]
        tops = (start + (end - start) * ((self.gap - start[:, 2]) / (end[:, 2] - start[:, 2]))[:, None])[:, :2]
        tops = tops.reshape(-1, 2, 2)
        return list(shapely.polygons(np.concatenate([tops, tops[:, ::-1] * (1, 0) + (0, base)], 1)))
