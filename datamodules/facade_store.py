"""Façades with their windows' boxes, decoded once and read from the cache through a memory map."""

import inspect
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import cv2
import numpy as np

from muntin.datamodules.forked import map_forked
from muntin.datamodules.pool import Part
from muntin.files.cache import cached_folder, digest
from muntin.files.errors import require
from muntin.files.parallel import map_ahead
from muntin.files.pictures import read_picture
from muntin.grammar.random_window import random_window
from muntin.grammar.render_facade import render_facade
from muntin.grammar.render_window import draw_window

LARGEST = 96
"""A photograph is stored smaller where its typical window is larger than this, in pixels."""

Facade = tuple[str, np.ndarray, np.ndarray]
"""A name, (height, width, 3) bytes, and (n, 4) boxes."""


def typical_size(boxes: np.ndarray) -> float:
    """The side of a square as large as the median box."""
    return float(np.median(np.prod(boxes[:, 2:] - boxes[:, :2], 1)) ** 0.5)


class FacadeStore:
    def __init__(self, name: str, state: str, code: list[Any], make: Callable[[], Iterable[Facade]]) -> None:
        sources = [Path(inspect.getfile(part)).read_bytes() for part in (FacadeStore, *code)]
        folder = cached_folder(f"facades/{name}", digest(state, sources), lambda folder: _write(folder, make()))
        self.index = json.loads((folder / "index.json").read_text())
        self.names: list[str] = [entry["name"] for entry in self.index]
        self.pixels = np.asarray(np.memmap(folder / "pixels", np.uint8, "r"))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        entry = self.index[place]
        pixels = self.pixels[entry["start"] :][: np.prod(entry["shape"])]
        return pixels.reshape(entry["shape"]), np.array(entry["boxes"], np.float32)

    @classmethod
    def photographed(cls, part: Part) -> FacadeStore:
        """The pictures that these windows are on. Of identical pictures, each box counts once."""
        table = part.store.table[part.indices]
        table = table[table["picture"].argsort(stable=True)]
        pictures, starts = np.unique(table["picture"], return_index=True)
        files = [part.store.files[picture] for picture in pictures.tolist()]
        require(
            all(files), f"{part.source} cuts its windows from pictures that are not files, so it trains no detector"
        )
        found = sorted(zip(files, np.split(table["place"], starts[1:]), strict=True), key=lambda entry: entry[0])
        name, state = f"{part.source.lower()}-{digest(files)}", digest(pictures.tobytes(), table["place"].tobytes())
        return cls(name, state, [], lambda: map_ahead(_photograph, found, "Reading façades"))

    @classmethod
    def rendered(cls, subset: str, count: int) -> FacadeStore:
        """The first `count` façades of a subset. Each subset has its own seeds."""
        make = partial(map_forked, partial(_render, subset), count, 10, "Rendering façades")
        return cls(f"rendered-{subset}-{count}", "", [render_facade, draw_window, random_window], make)


def _photograph(entry: tuple[str, np.ndarray]) -> Facade:
    pixels, boxes = np.asarray(read_picture(Path(entry[0]))), np.unique(entry[1], axis=0)
    if (scale := LARGEST / typical_size(boxes)) < 1:
        pixels, boxes = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), boxes * scale
    return Path(entry[0]).name, pixels, boxes


def _render(subset: str, index: int) -> Facade:
    name = f"rendered-{subset}-{index}"
    return name, *render_facade(Random(name))


def _write(folder: Path, facades: Iterable[Facade]) -> None:
    index = []
    with (folder / "pixels").open("wb") as file:
        for name, pixels, boxes in facades:
            index.append({"name": name, "start": file.tell(), "shape": pixels.shape, "boxes": boxes.tolist()})
            file.write(pixels.tobytes())
    (folder / "index.json").write_text(json.dumps(index))
