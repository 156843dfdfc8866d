"""Answers drawn on pictures: a window's on its patch, and boxes on a façade."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from muntin.files.pictures import Box
from muntin.grammar.canvas import outline
from muntin.grammar.structure import PATCH


def sketch(patch: Image.Image, read: Mapping[str, Any], colour: str, side: int = 2 * PATCH) -> Image.Image:
    """The patch, enlarged, with the outline and bars of what `read` holds of one window.

    Args:
        patch: The picture.
        read: Any of `parameters`, `rows`, `cols`, `transom`, `top_cols` and `arch`; NaN stands for unknown.
        colour: The lines' colour.
        side: The result's side in pixels.
    """
    picture = patch.resize((side, side), Image.Resampling.BICUBIC)
    x0, y0, x1, y1 = (value * side / PATCH for value in read.get("parameters", (5, 5, 59, 59))[:4])
    draw_structure(ImageDraw.Draw(picture), (x0, y0, x1, y1), read, colour, 2)
    return picture


def draw_structure(pen: ImageDraw.ImageDraw, box: Box, read: Mapping[str, Any], colour: Any, width: int) -> None:
    """A window's outline and bars in `box`, from what `sketch` takes. None stands for unknown too."""
    for line in structure_lines(box, read):
        pen.line(line, colour, width)


def structure_lines(box: Box, read: Mapping[str, Any]) -> Iterator[list[tuple[float, float]]]:
    """What `draw_structure` draws: the outline, and then each bar."""
    known = {name: value for name, value in read.items() if isinstance(value, int | float) and not math.isnan(value)}
    x0, y0, x1, y1 = box
    rows, cols = int(known.get("rows", 1)), int(known.get("cols", 1))
    edges = [0, known["transom"], 1] if "transom" in known else [row / rows for row in range(rows + 1)]
    levels = [y0 + (y1 - y0) * edge for edge in edges]
    shape = outline((x0, y0, x1, y1), min(levels[1] - y0, (y1 - y0) / 4) * known.get("arch", 0))
    yield [*shape, shape[0]]
    for row in range(rows):
        if row:
            yield [(x0, levels[row]), (x1, levels[row])]
        panes = cols if row else int(known.get("top_cols", cols))
        for x in (x0 + (x1 - x0) * i / panes for i in range(1, panes)):
            yield [(x, levels[row]), (x, levels[row + 1])]


def boxed(picture: Image.Image, boxes: Mapping[str, np.ndarray], side: int = 1024) -> Image.Image:
    """The picture within `side` pixels, with (n, 4) boxes by colour."""
    small = picture.copy()
    small.thumbnail((side, side))
    small.info = {}
    pen = ImageDraw.Draw(small)
    for colour, some in boxes.items():
        for box in some * small.width / picture.width:
            pen.rectangle(box.tolist(), outline=colour, width=2)
    return small
