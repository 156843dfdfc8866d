"""The picture of what was read: each wall with its windows' bars, in a colour for each cluster."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from muntin.facade.scene import Cluster, Instance, SceneWall
from muntin.files.atomic import write_bytes
from muntin.grammar.sketch import draw_structure

SIDE, SHEET, MOST = 1600, 2000, 20
"""The longest side of one wall's picture, the width of a sheet of walls, and the most walls on it."""


def hue_of(cluster: Any) -> Any:
    """From 0 to 1, for an id or an array of them."""
    return (0.14 + cluster * 0.382) % 1


def colour_of(cluster: Cluster) -> str:
    return f"#{bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue_of(cluster.id), 0.65, 1)).hex()}"


def shown_box(
    instance: Instance, cluster: Cluster, metres: Sequence[float], pixels: Sequence[float]
) -> np.ndarray | None:
    """In pixels: where the window was seen, or where it is built if someone has moved or added it."""
    seen = np.array(instance.box) if instance.box else None
    if not instance.transform:
        return seen
    (x, y), density = instance.transform.centre, np.divide(pixels, metres)
    centre = np.array([x, metres[1] - y]) * density
    half = np.multiply((cluster.grammar.width, cluster.grammar.height), instance.transform.scale) * density / 2
    built = np.r_[centre - half, centre + half]
    return seen if seen is not None and (np.abs(built - seen) < np.tile(half, 2) / 2).all() else built


class Overlay:
    """Keeps the walls with the most windows."""

    def __init__(self) -> None:
        self.walls: list[tuple[int, Image.Image]] = []

    def wants(self, windows: int) -> bool:
        return len(self.walls) < MOST or windows > self.walls[-1][0]

    def add(
        self,
        picture: Image.Image,
        wall: SceneWall,
        instances: Sequence[Instance],
        clusters: Mapping[int, Cluster],
        titled: bool,
    ) -> None:
        scale = min(
            SIDE / max(picture.size), 20 * wall.size[0] / picture.width if titled else max(1, 800 / max(picture.size))
        )
        drawn = picture.resize([max(round(side * scale), 1) for side in picture.size], reducing_gap=2)
        pen, step = ImageDraw.Draw(drawn), np.tile(np.divide(drawn.size, wall.pixels or picture.size), 2)
        for instance in instances:
            cluster = clusters[instance.cluster]
            if (box := shown_box(instance, cluster, wall.size, wall.pixels or picture.size)) is not None:
                x0, y0, x1, y1 = (box * step).tolist()
                colour = colour_of(cluster)
                plain = cluster.structure is cluster.guess
                draw_structure(
                    pen, (x0, y0, x1, y1), {} if plain else asdict(cluster.structure), colour, 1 + (x1 - x0 > 30)
                )
                if plain:
                    pen.line([x0, y1, x1, y0], colour)
                pen.rectangle(pen.textbbox((x0, y0), f" {cluster.id} ", anchor="ld"), colour)
                pen.text((x0, y0), f" {cluster.id} ", "black", anchor="ld")
        if titled:
            title = f"{wall.id.rpartition('-')[2]}, {wall.pixels_a_metre or 0:.0f} px/m"
            pen.text((3, 2), title, "white", stroke_width=1, stroke_fill="black")
        self.walls = sorted([*self.walls, (len(instances), drawn)], key=lambda entry: -entry[0])[:MOST]

    def write(self, path: Path) -> None:
        pictures = sorted((picture for _, picture in self.walls), key=lambda picture: -picture.height)
        places, x, y, below = [], 0, 0, 0
        for picture in pictures:
            if x + picture.width > SHEET:
                x, y = 0, below + 8
            places.append((x, y))
            x, below = x + picture.width + 8, max(below, y + picture.height)
        width = max((at[0] + picture.width for at, picture in zip(places, pictures, strict=True)), default=200)
        sheet = Image.new("RGB", (width, below or 30), "white")
        for at, picture in zip(places, pictures, strict=True):
            sheet.paste(picture, at)
        if not pictures:
            ImageDraw.Draw(sheet).text((8, 8), "No wall has windows.", "black")
        write_bytes(path, cv2.imencode(".png", np.asarray(sheet)[..., ::-1])[1].tobytes())
