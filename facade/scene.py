"""The scene file: walls, clusters with one grammar each, and instances with transforms."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import ImageColor
from pydantic import AfterValidator, Field, model_validator

from muntin.facade.place import Place
from muntin.files.cache import digest
from muntin.files.documents import read_json
from muntin.grammar.structure import Structure
from muntin.grammar.window import Cell, Node, Window

MAX_BYTES = 2**30


def _colour(text: str) -> str:
    try:
        return f"#{bytes(ImageColor.getrgb(text)[:3]).hex()}"
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a colour such as #c0392b or white") from None


Hex = Annotated[str, AfterValidator(_colour)]
Far = Annotated[float, Field(ge=-1e8, le=1e8)]
Stretch = Annotated[float, Field(ge=1e-3, le=1e3)]
Status = Literal["windows", "no windows", "no texture", "hidden", "already detailed"]


class Source(Node):
    """The photo's picture or the model that the scene was read from, by its path from the scene's folder.

    `original` and `bytes` are the input's path and size, by which another input of the same stem is told from it.
    """

    kind: Literal["photo", "model"]
    path: str
    original: str = ""
    bytes: int = 0
    up: Literal["y", "z"] | None = None
    unit: float = Field(1, gt=0)

    def is_same_input(self, other: Source) -> bool:
        return self.original == other.original or self.bytes == other.bytes


class SceneWall(Node):
    """A wall: its bottom-left corner and its axes in the local frame, its size in metres, and its picture's."""

    id: str
    building: str
    status: Status
    origin: tuple[Far, Far, Far]
    right: tuple[float, float, float]
    up: tuple[float, float, float]
    size: tuple[Annotated[Far, Field(gt=0)], Annotated[Far, Field(gt=0)]]
    pixels: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]] | None = None
    pixels_a_metre: float | None = None

    def is_at(self, corner: np.ndarray, right: np.ndarray) -> bool:
        return bool(np.linalg.norm(corner - self.origin) < 0.02 and right @ self.right > 0.9999)


class Materials(Node):
    frame: Hex = "#e8e6e0"
    glass: Hex = "#2f3a44"
    border: Hex = "#cfc9bd"


class Cluster(Node):
    """Alike windows. An illegible cluster's grammar is a plain opening, and `guess` keeps the best reading."""

    id: int
    legible: bool = True
    guess: Structure | None = None
    materials: Materials = Field(default_factory=lambda: Materials())
    grammar: Window

    @property
    def structure(self) -> Structure:
        plain = isinstance(self.grammar.border.frame.layout, Cell)
        return self.guess if self.guess and plain and not self.legible else self.grammar.structure()


class Transform(Node):
    """Where a copy's centre lies on its wall, in metres from the bottom-left corner, and how it is stretched."""

    centre: tuple[Far, Far]
    scale: tuple[Stretch, Stretch] = (1, 1)

    @classmethod
    def filling(cls, box: np.ndarray, size: np.ndarray) -> Transform | None:
        """The one that puts a window of this size into a box on its wall, unless the box is NaN or absurd."""
        centre, scale = ((box[:2] + box[2:]) / 2).round(4).tolist(), ((box[2:] - box[:2]) / size).round(4)
        return cls(centre=centre, scale=scale.tolist()) if ((scale >= 1e-3) & (scale <= 1e3)).all() else None


class Instance(Node):
    """One window. `box` is where it was seen on its wall's picture. With no transform, it is listed and not built.

    It is `confirmed` once a person has set or checked its structure.
    """

    wall: str
    cluster: int
    transform: Transform | None
    box: tuple[Far, Far, Far, Far] | None = None
    confidence: float | None = None
    confirmed: bool = False


class Scene(Node):
    """`written` is a digest of the rest as Muntin wrote it, by which a later run knows not to replace edits."""

    format: Literal[1] = 1
    written: str = ""
    source: Source
    place: Place = Field(default_factory=lambda: Place())
    walls: list[SceneWall] = Field(default_factory=list)
    clusters: list[Cluster] = Field(default_factory=list)
    instances: list[Instance] = Field(default_factory=list)

    @model_validator(mode="after")
    def _linked(self) -> Self:
        for kind, entries in (("wall", self.walls), ("cluster", self.clusters)):
            ids = Counter(entry.id for entry in entries)
            for name in (name for name, count in ids.items() if count > 1):
                raise ValueError(f"two {kind}s have the id {name!r}")
            for place, instance in enumerate(self.instances):
                if getattr(instance, kind) not in ids:
                    raise ValueError(f"instances.{place}: there is no {kind} {getattr(instance, kind)!r}")
        if self.source.kind == "photo" and len(self.walls) != 1:
            raise ValueError("a photo's scene has one wall")
        return self

    @classmethod
    def load(cls, path: Path | str) -> Scene:
        """Read and check a scene file."""
        return read_json(Path(path), cls, MAX_BYTES)

    def digest(self) -> str:
        return digest([entry.model_dump_json() for entry in (*self.walls, *self.clusters, *self.instances)])

    def text(self) -> str:
        """JSON with a line for each wall and instance, and each cluster spread out for editing."""
        head = self.model_dump(mode="json", exclude={"walls", "clusters", "instances"})
        lines = [f'"{key}": {_spread(value, 1)}' for key, value in head.items()]
        for key in ("clusters", "walls", "instances"):
            entries = (entry.model_dump(mode="json") for entry in getattr(self, key))
            inner = ",".join(f"\n    {_spread(entry, 2) if key == 'clusters' else _line(entry)}" for entry in entries)
            lines.append(f'"{key}": [{inner}\n  ]')
        return "{\n  " + ",\n  ".join(lines) + "\n}\n"


def _line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _spread(value: Any, depth: int) -> str:
    """A value on one line if that is short, and otherwise with a line for each of its entries."""
    line, indent = _line(value), "\n" + "  " * (depth + 1)
    if len(line) <= 90 or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        entries = [f'"{key}": {_spread(entry, depth + 1)}' for key, entry in value.items()]
    else:
        entries = [_spread(entry, depth + 1) for entry in value]
    return line[0] + indent + f",{indent}".join(entries) + indent[:-2] + line[-1]


def by_wall(instances: Sequence[Instance]) -> dict[str, list[Instance]]:
    found = defaultdict(list)
    for instance in instances:
        found[instance.wall].append(instance)
    return found
