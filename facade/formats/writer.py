"""What every writer shares."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from muntin.facade.build import Built
from muntin.facade.model import Material, Model, Surface
from muntin.facade.textures import TextureFolder
from muntin.files.atomic import replacing
from muntin.grammar.mesh import Mesh

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Writer:
    """Takes one building at a time. Its file appears, whole, when `stack` closes after `finish`."""

    suffix: ClassVar[str]

    def __init__(self, model: Model, path: Path, textures: TextureFolder, stack: ExitStack) -> None:
        self.model, self.path, self.textures, self.stack = model, path, textures, stack
        self.file = self.open(path)
        self.begin()

    def open(self, path: Path) -> IO[bytes]:
        return self.stack.enter_context(self.stack.enter_context(replacing(path)).open("wb"))

    def spool(self) -> IO[bytes]:
        """A place on disk for what must come later in the file."""
        return self.stack.enter_context(tempfile.TemporaryFile(dir=self.path.parent))

    def write(self, *pieces: str | IO[bytes]) -> None:
        for piece in pieces:
            if isinstance(piece, str):
                self.file.write(piece.encode(errors="replace"))
            else:
                piece.seek(0)
                shutil.copyfileobj(piece, self.file)

    def begin(self) -> None:
        raise NotImplementedError

    def add(self, built: Built) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError


class Names:
    """Makes XML ids from any names, and no two alike."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def __call__(self, name: str) -> str:
        base = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
        unique = base = base if re.match("[A-Za-z_]", base) else f"_{base}"
        while unique in self.taken:
            unique = f"{base}-{len(self.taken)}" if unique == base else f"{unique}_"
        self.taken.add(unique)
        return unique


def by_material(surfaces: Iterable[Surface]) -> list[Surface]:
    """The surfaces as one set of triangles for each material, with equal points shared."""
    groups: dict[tuple[Material, tuple[str, ...]], list[Surface]] = defaultdict(list)
    for surface in surfaces:
        if len(surface.mesh.triangles):
            groups[surface.material, tuple(surface.extras)].append(surface)
    merged = []
    for (material, names), some in groups.items():
        rows = [
            np.hstack([one.mesh.points, *([] if one.uvs is None else [one.uvs]), *one.extras.values()])[
                one.mesh.triangles
            ]
            for one in some
        ]
        corners = np.concatenate(rows).reshape(-1, rows[0].shape[2]).round(7) + 0.0
        _, first, places = np.unique(corners.view(f"V{corners[0].nbytes}").ravel(), True, True)
        values, triangles = corners[first], places.reshape(-1, 3)
        triangles = triangles[(triangles != np.roll(triangles, 1, 1)).all(1)]
        start = 5 if material.texture else 3
        extras = {name: values[:, start + 3 * i :][:, :3] for i, name in enumerate(names)}
        if len(triangles):
            merged.append(Surface(Mesh(values[:, :3], triangles), material, values[:, 3:5], extras=extras))
    return merged


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def lines(template: str, rows: np.ndarray) -> str:
    """The template filled with each row."""
    return (template * len(rows)) % tuple(rows.ravel().tolist())


def xml_text(value: Any) -> str:
    """Text without the characters that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", str(value))
