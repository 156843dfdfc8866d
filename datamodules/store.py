"""Windows that are cut or rendered once, and read from the cache through a memory map."""

import inspect
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np
from PIL import Image

from muntin.files.cache import cached_folder, digest, short_hash
from muntin.files.pictures import Box, cut
from muntin.grammar.render_window import MARGIN, TILE
from muntin.grammar.structure import PATCH, Structure

Subset = Literal["train", "val", "test"]
SUBSETS: tuple[Subset, ...] = ("train", "val", "test")
MAX_MARGIN = 0.2
"""A patch shows up to this share of the box's size beyond each of its sides."""

LABELS = ("label", "rows", "cols", "top_cols", "arch", "transom", "cell_width", "cell_height")
"""The columns of a window's labels. NaN stands for unknown."""

_ROW = np.dtype(
    [
        ("picture", "i8"),  # A digest of the pixels of the picture that it is from.
        ("facade", "i8"),  # A digest of its façade's name.
        ("group", "i8"),  # What must stay on one side of a split.
        ("subset", "i1"),  # An index in SUBSETS, or -1 where the source does not say.
        ("patch", "i4"),  # Its place among the scoring patches, or -1 with no label.
        ("shuttered", "?"),
        ("place", "f4", 4),  # The window in its picture.
        ("box", "f4", 4),  # The window in its scoring patch.
        ("labels", "f4", len(LABELS)),
    ]
)


@dataclass(frozen=True)
class Marked:
    """A window on a picture. Its name seeds its scoring patch."""

    name: str
    box: Box
    structure: Structure | None = None
    shuttered: bool = False


@dataclass(frozen=True)
class Cuts:
    """The windows of one picture, ready to store."""

    names: list[str]
    table: np.ndarray
    tiles: list[np.ndarray]
    patches: list[np.ndarray]
    file: str = ""


def cut_windows(
    picture: Image.Image, windows: Sequence[Marked], facade: str, building: str = "", subset: Subset | None = None
) -> Cuts:
    """Cut a tile for training from each window, and a scoring patch from each labelled one."""
    table = np.zeros(len(windows), _ROW)
    table["picture"] = identity = short_hash(picture.tobytes())
    table["facade"] = short_hash(ascii(facade.lower()).encode())
    table["group"] = short_hash(ascii(building).encode()) if building else identity
    table["subset"] = SUBSETS.index(subset) if subset else -1
    table["patch"], table["labels"] = -1, math.nan
    tiles, patches = [], []
    for row, window in zip(table, windows, strict=True):
        row["place"], row["shuttered"] = window.box, window.shuttered
        tiles.append(cut(picture, _enlarged(window.box, [MARGIN] * 4), TILE))
        if (known := window.structure) is not None:
            rng = Random(ascii(window.name))
            left, top, right, bottom = margins = [rng.uniform(0, MAX_MARGIN) for _ in range(4)]
            patches.append(cut(picture, _enlarged(window.box, margins), PATCH))
            across, down = PATCH / (1 + left + right), PATCH / (1 + top + bottom)
            row["patch"], row["box"] = 0, (left * across, top * down, (1 + left) * across, (1 + top) * down)
            labels = (known.type, known.rows, known.cols, known.top_cols, known.arch, known.transom, *known.cell)
            row["labels"] = [math.nan if value is None else value for value in labels]
    return Cuts([window.name for window in windows], table, tiles, patches, str(picture.info.get("path", "")))


def _enlarged(box: Box, margins: Sequence[float]) -> Box:
    w, h = box[2] - box[0], box[3] - box[1]
    return box[0] - margins[0] * w, box[1] - margins[1] * h, box[2] + margins[2] * w, box[3] + margins[3] * h


class Store:
    """One source's windows. `tiles` and `patches` are memory maps, so a large source costs disk and not memory.

    `files` has each picture's path by its digest.
    """

    def __init__(self, folder: Path) -> None:
        self.names: list[str] = json.loads((folder / "names.json").read_text())
        self.files: dict[int, str] = dict(json.loads((folder / "files.json").read_text()))
        self.table: np.ndarray = np.load(folder / "table.npy")
        self.tiles = _mapped(folder / "tiles", TILE)
        self.patches = _mapped(folder / "patches", PATCH)

    @property
    def labelled(self) -> np.ndarray:
        mask: np.ndarray = self.table["patch"] >= 0
        return mask

    @classmethod
    def cached(cls, name: str, state: str, code: Sequence[Any], make: Callable[[], Iterable[Cuts]]) -> Store:
        """Open the store `name`, running `make` if `state` or the source files of `code` have changed."""
        parts: list[Any] = [cls, cut, Structure, *code]
        sources = [Path(inspect.getfile(part)).read_bytes() for part in parts]
        return cls(cached_folder(f"windows/{name}", digest(state, sources), lambda folder: _write(folder, make())))


def _write(folder: Path, pictures: Iterable[Cuts]) -> None:
    names, tables, files = [], [np.zeros(0, _ROW).tobytes()], dict[int, str]()
    with (folder / "tiles").open("wb") as tiles, (folder / "patches").open("wb") as patches:
        for picture in pictures:
            names += picture.names
            files |= dict.fromkeys(picture.table["picture"][:1].tolist(), picture.file)
            tables.append(picture.table.tobytes())
            tiles.writelines(tile.tobytes() for tile in picture.tiles)
            patches.writelines(patch.tobytes() for patch in picture.patches)
    table = np.frombuffer(b"".join(tables), _ROW).copy()
    labelled = table["patch"] >= 0
    table["patch"][labelled] = np.arange(labelled.sum())
    np.save(folder / "table.npy", table)
    (folder / "names.json").write_text(json.dumps(names))
    (folder / "files.json").write_text(json.dumps(list(files.items())))


def _mapped(path: Path, side: int) -> np.ndarray:
    flat = np.memmap(path, np.uint8, "r") if path.stat().st_size else np.zeros(0, np.uint8)
    return np.asarray(flat).reshape(-1, side, side, 3)
