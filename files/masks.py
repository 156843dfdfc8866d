"""Masks: a class or an object for each pixel, in memory, as PNG files and over pictures."""

import colorsys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from muntin.files.atomic import replacing, write_text

IGNORE = 255
"""The class of a pixel with no label."""

PREDICTED = "# Model-labelled, by muntin predict."

PALETTE = np.array(
    [(0, 0, 0)]
    + [np.multiply(colorsys.hsv_to_rgb(n * 0.382, 0.85 - n % 3 * 0.2, 1 - n % 5 * 0.1), 255) for n in range(254)]
    + [(0, 0, 0)]
).astype(np.uint8)


def background_of(classes: Sequence[str]) -> int:
    """The place of the class that is no object: the one named background, or else the first."""
    for names in (list(classes), [name.lower() for name in classes]):
        if "background" in names:
            return names.index("background")
    return 0


def palette(classes: Sequence[str]) -> np.ndarray:
    """A colour for each class. The background's is black."""
    return np.insert(PALETTE[1:], background_of(classes), 0, axis=0)


def write_mask(path: Path, mask: np.ndarray, colours: np.ndarray) -> None:
    """A palette PNG, whose indices are the mask's values."""
    picture = Image.fromarray(mask.astype(np.uint8, copy=False))
    picture.putpalette(colours.tobytes())
    with replacing(path) as scratch:
        picture.save(scratch, compress_level=1)


def write_labelmap(path: Path, classes: Sequence[str]) -> None:
    """CVAT's `labelmap.txt`: a line for each class, with its colour."""
    lines = (f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in zip(classes, palette(classes), strict=False))
    write_text(path, f"# label:color_rgb:parts:actions\n{PREDICTED}\n" + "".join(lines))


def holds_predictions(folder: Path) -> bool:
    """Whether a folder's masks are a model's, and not a person's labels."""
    return (path := folder / "labelmap.txt").is_file() and PREDICTED.encode() in path.read_bytes()


def overlay(pixels: np.ndarray, mask: np.ndarray, colours: np.ndarray, objects: np.ndarray | None = None) -> np.ndarray:
    """(h, w, 3) bytes, tinted wherever the mask's colour is not black, with its areas or the `objects` outlined."""
    tint, areas = colours[mask], mask if objects is None else objects
    tinted = np.where(tint.any(-1, keepdims=True), (pixels >> 1) + (tint >> 1), pixels)
    tinted[:-1, :-1][(areas[:-1, :-1] != areas[1:, :-1]) | (areas[:-1, :-1] != areas[:-1, 1:])] >>= 1
    return tinted


def content_box(size: tuple[int, int], side: int, stretch: bool) -> tuple[slice, slice]:
    """The rows and columns that a picture of this width and height takes in the network's square."""
    width, height = (side if stretch else max(1, round(side * length / max(size))) for length in size)
    top, left = (side - height) // 2, (side - width) // 2
    return slice(top, top + height), slice(left, left + width)


def to_square(picture: Image.Image, side: int, stretch: bool, fill: int | None = None) -> np.ndarray:
    """A picture in the network's square, its edges repeated. With `fill` it is a mask, padded with that value."""
    rows, columns = content_box(picture.info.get("size", picture.size), side, stretch)
    how = Image.Resampling.HAMMING if fill is None else Image.Resampling.NEAREST
    pixels = np.asarray(picture.resize((columns.stop - columns.start, rows.stop - rows.start), how))
    margins = [(rows.start, side - rows.stop), (columns.start, side - columns.stop), (0, 0)][: pixels.ndim]
    return np.pad(pixels, margins, "edge") if fill is None else np.pad(pixels, margins, constant_values=fill)
