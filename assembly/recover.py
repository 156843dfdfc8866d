"""From the views of one house to its cubes, with what stayed out of sight and any reason for doubt."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from muntin.assembly.fit import Fit, fit_heights
from muntin.assembly.rays import ALIKE, Block
from muntin.assembly.register import estimate_cameras
from muntin.assembly.views import View
from muntin.grammar.camera import Camera, direction
from muntin.grammar.house import PARTS, Cell, House, as_cells

GLIMPSE = 0.03
"""A cube counts as seen if this much of a face shows in all photos together."""

ODD_PATCH = 0.3
"""A photo disagrees if one solid patch of this many faces differs from the guess."""

LEAST_AGREEMENT = 0.8

LEAST_SHARED = 0.35
"""Two photos are tied if over this share of the cubes in one are in the other too."""


@dataclass(frozen=True)
class Comparison:
    """One view beside the guess: each pixel's cube in the house's order from 1, and where the two differ."""

    view: View
    camera: Camera
    cubes: np.ndarray
    differs: np.ndarray
    agreement: float

    @property
    def patches(self) -> np.ndarray:
        """Where they differ, without the thin seams that come of cubes never sitting exactly on the lattice."""
        seam = np.ones((max(2, round(self.view.cube_pixels / 8)),) * 2, np.uint8)
        return cv2.morphologyEx(self.differs.astype(np.uint8), cv2.MORPH_OPEN, seam).astype(bool)

    @property
    def largest_patch(self) -> float:
        """In faces of a cube."""
        areas = cv2.connectedComponentsWithStats(self.patches.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        return float(areas.max(initial=0) / self.view.cube_pixels**2)

    @property
    def disagrees(self) -> bool:
        return self.agreement < LEAST_AGREEMENT or self.largest_patch > ODD_PATCH


@dataclass(frozen=True)
class Recovered:
    """A house, the cubes that are in it only as supports, and the empty cells that might hold one."""

    house: House
    inferred: set[Cell] = field(default_factory=set)
    hidden: list[Cell] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def recover(views: list[View], angles: list[float] | None = None) -> Recovered:
    """`angles`, in degrees, help where the cameras must be estimated. The house then starts at cell (0, 0, 0)."""
    doubts = [f"{view.photo.name} shows no cubes" for view in views if not view.shows_cubes]
    angles = angles and [math.radians(angle) for angle, view in zip(angles, views, strict=True) if view.shows_cubes]
    if not (views := [view for view in views if view.shows_cubes]):
        return Recovered(House({}), doubts=["no photo shows cubes"])
    calibrated = views[0].photo.calibrated
    rigs = [([view.photo.camera for view in views], 0.0)] if calibrated else estimate_cameras(views, angles)
    fits = [(fit_heights(views, rig), strain) for rig, strain in rigs]
    # Of guesses that explain the photos equally, the one with fewer cubes has seen each from more sides.
    fit = min(fits, key=lambda pair: pair[0].cost + 0.5 * pair[1] + 0.3 * pair[0].heights.sum())[0]
    cells, possible = (fit.block.cells[fit.block.filled(heights)[:-1]] for heights in (fit.heights, fit.possible))
    advice = "; check cameras.json, and that the house stands on its lattice" if calibrated else ""
    if not len(cells):
        return Recovered(House({}), doubts=[*doubts, f"no house of cubes on a lattice fits the photos{advice}"])

    comparisons = [_compare(view, camera, cells) for view, camera in zip(views, fit.cameras, strict=True)]
    if odd := [one.view.photo.name for one in comparisons if one.disagrees]:
        doubts.append(f"the photos disagree, or are hard to read: no one house explains {', '.join(odd)}{advice}")
    elif not calibrated and (apart := _unlinked(comparisons, len(cells))):
        doubts.append(f"the photos may disagree: too few cubes tie {', '.join(apart)} to the others")
    return _described(fit, cells, possible, comparisons, doubts)


def _unlinked(comparisons: list[Comparison], count: int) -> list[str]:
    """The photos that no chain of shared cubes ties to the first. Two houses side by side would explain them too."""
    areas = np.array(
        [np.bincount(one.cubes[~one.differs], minlength=count + 1)[1:] / one.view.cube_pixels**2 for one in comparisons]
    )
    shown = (areas > 3 * GLIMPSE).astype(int)
    shared = shown @ shown.T
    groups = connected_components(shared > LEAST_SHARED * np.minimum.outer(shared.diagonal(), shared.diagonal()))[1]
    return [one.view.photo.name for one, group in zip(comparisons, groups, strict=True) if group != groups[0]]


def _described(
    fit: Fit, cells: np.ndarray, possible: np.ndarray, comparisons: list[Comparison], doubts: list[str]
) -> Recovered:
    said = np.zeros((len(cells) + 1, len(PARTS)))
    for one in comparisons:
        for part, shares in enumerate(one.view.parts[~one.differs].T):
            said[:, part] += np.bincount(one.cubes[~one.differs], shares, len(said)) / one.view.cube_pixels**2
    said, areas = said[1:], said[1:].sum(1, keepdims=True)
    # A layer is nearly always of one part, so a cube departs from its layer only where it shows clearly.
    layers = np.array([said[cells[:, 2] == k].sum(0) for k in range(cells[:, 2].max() + 1)])
    parts = (said / areas.clip(1) + 1.5 * (layers / layers.sum(1, keepdims=True).clip(1e-6))[cells[:, 2]]).argmax(1)

    origin = cells.min(0) * (not comparisons[0].view.photo.calibrated)
    house = House({cell: PARTS[part] for cell, part in zip(as_cells(cells - origin), parts, strict=True)})
    inferred = {cell for cell, area in zip(house.cubes, areas[:, 0], strict=True) if area < GLIMPSE} - set(house.tops())
    near = ((possible >= cells.min(0) - 1) & (possible <= cells.max(0) + (1, 1, 0))).all(1)
    hidden = [cell for cell in as_cells(possible[near] - origin) if cell not in house.cubes]
    moved = [replace(one, camera=one.camera.moved(np.eye(3), -origin)) for one in comparisons]
    return Recovered(house, inferred, hidden, moved, doubts)


def _numbered(cells: np.ndarray) -> tuple[Block, np.ndarray, np.ndarray]:
    """The block that holds these cells, each of its cells' place among them from 1, and where a ray stops."""
    block = Block.around(cells, 0, 0)
    numbers = np.zeros(block.size + 1, np.int32)
    numbers[np.ravel_multi_index(tuple((cells - block.low).T), block.shape)] = np.arange(len(cells)) + 1
    return block, numbers, np.append(numbers[:-1] > 0, True)


def _compare(view: View, camera: Camera, cells: np.ndarray) -> Comparison:
    block, numbers, stops = _numbered(cells)
    pixels = np.indices(view.foreground.shape)[::-1].reshape(2, -1).T
    meets, crossed, _ = block.cross(camera.position, camera.rays(pixels))
    cubes = np.zeros(view.foreground.shape, np.int32)
    cubes.flat[meets] = numbers[crossed[np.arange(len(crossed)), stops[crossed].argmax(1)]]
    # Only the centres are compared. The network may misjudge a cube's size or layer where the house is right.
    gaps = np.linalg.norm(view.votes[..., :2] - camera.project(cells + 0.5)[0][cubes - 1], axis=-1)
    shown = view.foreground > 0.5
    differs = (shown != (cubes > 0)) | (shown & (gaps > ALIKE * view.cube_pixels))
    return Comparison(view, camera, cubes, differs, float(1 - differs.sum() / ((cubes > 0) | differs).sum().clip(1)))


def settling_views(house: House, hidden: list[Cell]) -> list[tuple[int, int, list[Cell]]]:
    """Few further views that show the hidden cells: azimuth and elevation in degrees, and the cells that each settles.

    A cell is settled if its middle can be seen. The steepest view looks into every shaft.
    """
    if not hidden:
        return []
    block, numbers, _ = _numbered(house.cells)
    angles = [(azimuth, elevation) for elevation in (30, 45, 60) for azimuth in range(0, 360, 15)] + [(0, 85)]
    towards = np.array([direction(*np.radians(pair)) for pair in angles]).repeat(len(hidden), 0)
    points = np.tile(np.add(hidden, 0.5), (len(angles), 1))
    meets, crossed, _ = block.cross(points, towards)
    shows = np.ones((len(angles), len(hidden)), bool)
    shows.flat[meets] = ~numbers[crossed].any(1)
    views = []
    while shows.any():
        best = int((shows[:-1] if shows[:-1].any() else shows).sum(1).argmax())
        views.append((*angles[best], [cell for cell, shown in zip(hidden, shows[best], strict=True) if shown]))
        shows &= ~shows[best]
    return views
