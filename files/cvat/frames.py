"""What the three readers return, and how shapes become masks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pycocotools import mask as coco

from muntin.files.errors import InputError, require
from muntin.files.masks import background_of

MAX_BYTES = 2**29
"""For one annotation file."""

Patch = tuple[int, int, np.ndarray]
"""The left edge, the top edge, and the booleans of a rectangle of pixels."""


@dataclass(frozen=True)
class Labels:
    """A photo's class and object (from 1; None if the export has none) at each pixel, and whether classes collide."""

    classes: np.ndarray
    objects: np.ndarray | None
    overlaps: bool = False


@dataclass(frozen=True)
class Frame:
    """One photo's entry. `paint` takes the photo's width and height; it is None where nothing is labelled."""

    name: str
    subset: str
    sources: tuple[Path, ...]
    paint: Callable[[tuple[int, int]], Labels] | None


@dataclass
class Export:
    """Classes by name, frames, and counts of what a user should know, such as shapes that are no areas."""

    classes: list[str]
    frames: list[Frame] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Shape:
    """An area. Shapes of one class that share a `group` above 0 are one object."""

    label: str
    fill: Callable[[tuple[int, int]], Patch]
    z_order: int = 0
    group: int = 0


def class_name(text: str) -> str:
    """On one line, with no spaces around it."""
    return " ".join(text.split())


def with_background(names: Sequence[str]) -> list[str]:
    """The classes of an export whose background is whatever no shape covers."""
    return list(dict.fromkeys(names if "background" in names else ["background", *names]))


def check_size(what: str, stated: tuple[int, int], size: tuple[int, int]) -> None:
    if stated != size:
        turned = ". It was labelled lying on its side, before CVAT honoured EXIF; export it again"
        found = f"is labelled at {stated[0]}×{stated[1]} pixels, but the photo has {size[0]}×{size[1]}"
        raise InputError(f"{what} {found}{turned if stated[::-1] == size else ''}")


def painter(
    what: str, stated: tuple[int, int], shapes: Sequence[Shape], classes: Sequence[str]
) -> Callable[[tuple[int, int]], Labels] | None:
    """Paints by rising z-order, and in the file's order within one."""

    def paint(size: tuple[int, int]) -> Labels:
        check_size(what, stated, size)
        mask, objects = np.full(size[::-1], background_of(classes), np.uint8), np.zeros(size[::-1], np.int32)
        numbers: dict[object, int] = {}
        overlaps, layer, first_of_layer = False, None, 0
        for place, shape in enumerate(sorted(shapes, key=lambda shape: shape.z_order)):
            if shape.z_order != layer:
                layer, first_of_layer = shape.z_order, len(numbers) + 1
            try:
                left, top, inside = shape.fill(size)
            except (ValueError, OverflowError) as error:
                raise InputError(f"{what}, a shape of {shape.label}: {error}") from None
            inside = inside[max(-top, 0) : max(size[1] - top, 0), max(-left, 0) : max(size[0] - left, 0)]
            area = np.s_[max(top, 0) : max(top, 0) + inside.shape[0], max(left, 0) : max(left, 0) + inside.shape[1]]
            kind = classes.index(shape.label)
            overlaps |= bool((inside & (objects[area] >= first_of_layer) & (mask[area] != kind)).any())
            number = numbers.setdefault((shape.label, shape.group) if shape.group else place, len(numbers) + 1)
            mask[area][inside], objects[area][inside] = kind, number
        objects[mask == background_of(classes)] = 0
        return Labels(mask, objects, overlaps)

    require(len(classes) < 256, f"{what}: over the limit of 255 classes")
    return paint if shapes else None


def fill_polygons(polygons: Sequence[np.ndarray], size: tuple[int, int]) -> Patch:
    """The union of (n, 2) polygons, filled as CVAT fills them."""
    if not (polygons := [polygon for polygon in polygons if len(polygon) > 2]):
        return 0, 0, np.zeros((0, 0), bool)
    points = np.vstack(polygons)
    if not np.abs(points).max() < 4 * max(size) + 100:
        raise ValueError("a point lies far outside the photo")
    low = np.clip(np.floor(points.min(0)) - 1, 0, size).astype(int)
    width, height = np.maximum(np.minimum(np.ceil(points.max(0)) + 1, size) - low, 1).astype(int).tolist()
    runs = coco.frPyObjects([(polygon - low).ravel().tolist() for polygon in polygons], height, width)
    return low[0], low[1], coco.decode(coco.merge(runs)).astype(bool)


def turned(centre: np.ndarray, outline: np.ndarray, degrees: float) -> np.ndarray:
    """An outline around the origin, turned clockwise on screen and moved to `centre`."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(centre + outline @ [[c, s], [-s, c]])


def box_outline(x0: float, y0: float, x1: float, y1: float, degrees: float) -> np.ndarray:
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)
    return turned(corners.mean(0), corners - corners.mean(0), degrees)


def from_runs(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Row by row, from lengths that alternate between off and on."""
    if runs.min(initial=0) < 0 or runs.sum() != shape[0] * shape[1]:
        raise ValueError(f"its runs cover {runs.sum()} pixels, not {shape[0] * shape[1]}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)
