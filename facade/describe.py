"""From what was seen on a building's walls to its clusters and instances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import shapely

from muntin.facade import grouping, layout
from muntin.facade.colours import materials
from muntin.facade.scene import Cluster, Instance, SceneWall, Transform
from muntin.facade.sightings import Sightings
from muntin.grammar.structure import Structure
from muntin.grammar.window import Border, Cell, Frame, Window

Grouping = bool | Literal["names"]

BORDER = 0.05
"""A border's width in metres, where its neighbours leave room."""


@dataclass
class SeenWall:
    """`open` is the wall's shape without what is hidden. `names` are those of a user's boxes."""

    wall: SceneWall
    open: shapely.Geometry
    seen: Sightings
    names: Sequence[str] = ()


def on_wall(wall: SceneWall, boxes: np.ndarray) -> np.ndarray:
    """Boxes on a wall's picture, in metres from its bottom-left corner."""
    assert wall.pixels
    step = np.divide(wall.size, wall.pixels)
    return np.asarray(boxes[:, [0, 3, 2, 1]] * np.tile(step * (1, -1), 2) + (0, wall.size[1]) * 2)


def describe(walls: Sequence[SeenWall], group: Grouping, first: int) -> tuple[list[Cluster], list[Instance]]:
    """The clusters, numbered from `first`, and an instance for each box in order."""
    walls = [one for one in walls if len(one.seen)]
    if not walls:
        return [], []
    seen, numbers = (
        Sightings.joined([one.seen for one in walls]),
        np.repeat(range(len(walls)), [len(one.seen) for one in walls]),
    )
    boxes = np.concatenate([on_wall(one.wall, one.seen.boxes) for one in walls])
    sizes = np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)
    spots = grouping.Spots(numbers, boxes, sizes * np.array([one.wall.pixels_a_metre for one in walls])[numbers, None])
    if group == "names":
        names = [name.lower() for one in walls for name in one.names or [""] * len(one.seen)]
        groups = grouping.by_name(seen, spots, [i if name in ("", "window") else name for i, name in enumerate(names)])
    else:
        groups = (grouping.by_likeness if group else grouping.alone)(seen, spots)

    cluster, sure = np.zeros(len(seen), int), np.zeros(len(seen))
    for number, found in enumerate(groups):
        cluster[found.members], sure[found.members] = number, found.confidences
    typical = np.array([np.median(sizes[found.members], 0) for found in groups]).clip(0.05, 100).round(3)
    placed, room = np.full_like(boxes, np.nan), np.full(len(boxes), BORDER)
    real = (seen.boxes[:, 2:] - seen.boxes[:, :2]).min(1) > 0.99
    for number, one in enumerate(walls):
        if len(own := np.flatnonzero((numbers == number) & real)):
            lined = layout.aligned(boxes[own], cluster[own], typical[cluster[own]]) if group else boxes[own]
            placed[own] = layout.fitted(lined, one.open)
            room[own] = layout.room(placed[own], BORDER)
    scales = (placed[:, 2:] - placed[:, :2]) / typical[cluster]
    room /= np.fmax(scales.max(1), 1)

    clusters = [
        Cluster(
            id=first + number,
            legible=found.legible,
            guess=None if found.legible else found.structure,
            materials=materials(seen[found.members], found.structure, found.legible),
            grammar=grammar_of(found.structure if found.legible else None, typical[number], room[found.members].min()),
        )
        for number, found in enumerate(groups)
    ]
    instances = []
    for place, box in enumerate(placed):
        instances.append(
            Instance(
                wall=walls[numbers[place]].wall.id,
                cluster=first + int(cluster[place]),
                transform=Transform.filling(box, typical[cluster[place]]),
                box=seen.boxes[place].round(2).tolist(),
                confidence=round(float(sure[place]), 4),
            )
        )
    return clusters, instances


def grammar_of(structure: Structure | None, size: np.ndarray, room: float) -> Window:
    """With no structure, a plain opening."""
    width, height = size.tolist()
    if structure is None:
        return Window(
            width=width, height=height, border=Border(width=0, frame=Frame(width=0, layout=Cell(ring=0, depth=0)))
        )
    window = Window.from_structure(structure, width, height)
    window.border.width = room - 0.002 if room > 0.02 else 0
    return Window.model_validate(rounded(window.model_dump()))


def rounded(value: Any) -> Any:
    """Numbers as a person would type them."""
    if isinstance(value, dict):
        return {key: rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return float(f"{value:.4g}") if isinstance(value, float) else value
