"""Buildings as every format's reader gives them: in metres around a local origin, with z up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from muntin.facade.place import Place
from muntin.facade.textures import Texture, TextureFiles
from muntin.grammar.mesh import Mesh, area_vector, face_of

Colour = tuple[float, float, float]
"""sRGB from 0 to 1."""

PLAIN: dict[str | None, Colour] = {"RoofSurface": (0.6, 0.42, 0.36), None: (0.82, 0.8, 0.76)}
"""The colours of surfaces that state none, by their role."""

WHITE = (1.0, 1.0, 1.0)
OWN = "facade wrote it, and its windows are built; run facade on its scene or on the original"
WALLED = ("Building", "BuildingPart")


@dataclass(frozen=True)
class Material:
    colour: Colour = PLAIN[None]
    texture: Texture | None = None
    name: str = "plain"
    opacity: float = 1
    roughness: float = 0.9
    two_sided: bool = False
    alpha: str | None = None
    metallic: float = 0
    glow: tuple[float, ...] | None = None


@dataclass(eq=False)
class Role:
    """What some surfaces are, such as one `WallSurface`. `raw` is its element in the file."""

    kind: str
    attributes: dict[str, Any] = field(default_factory=dict)
    raw: Any = None


@dataclass(eq=False)
class Surface:
    """One polygon of a city model, or triangles of one material.

    Args:
        uvs: For each point, its place on the material's texture, with v running up.
        extras: glTF's other values for each point, by its names for them.
        raw: Its element in a CityGML file.
    """

    mesh: Mesh
    material: Material = field(default_factory=Material)
    uvs: np.ndarray | None = None
    role: Role | None = None
    lod: str = "2"
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    raw: Any = None

    def __post_init__(self) -> None:
        if self.material.texture is None:
            self.uvs = None
        elif self.uvs is None:
            self.material = replace(self.material, texture=None)


@dataclass(eq=False)
class Part:
    """One object with an id: a building, a part of one, or anything else in the model."""

    id: str
    kind: str = "Building"
    attributes: dict[str, Any] = field(default_factory=dict)
    surfaces: list[Surface] = field(default_factory=list)
    parent: Part | None = None
    raw: Any = None

    @property
    def shown(self) -> list[Surface]:
        """The surfaces of its finest level of detail."""
        finest = max((surface.lod for surface in self.surfaces), default="")
        return [surface for surface in self.surfaces if surface.lod == finest]


@dataclass(eq=False)
class Building:
    """An object with all its parts, itself first. Anything else at the top of a file has no parts, only `raw`."""

    parts: list[Part]
    raw: Any = None

    def corners(self) -> np.ndarray:
        """The (n, 3, 3) triangles of all that it shows."""
        meshes = [surface.mesh for part in self.parts for surface in part.shown]
        return np.concatenate([np.zeros((0, 3, 3)), *(mesh.points[mesh.triangles] for mesh in meshes)])


@dataclass
class Model:
    """An open file.

    Args:
        buildings: Reads them from the start, one at a time.
        grain: How far a point may lie from its true place, in metres, by the file's own rounding.
        up: The axis that is up in an OBJ file made from this one.
        raw: What the file holds besides its buildings.
        unconverted: What it holds that only its own format keeps.
    """

    path: Path
    format: str
    place: Place
    buildings: Callable[[], Iterator[Building]]
    textures: TextureFiles
    grain: float = 0.001
    up: str = "y"
    credit: str | None = None
    theme: str = "rgbTexture"
    raw: Any = None
    unconverted: set[str] = field(default_factory=set)


class Extent:
    """The bounds of a file's points, and whether its roofs face down when the first axis is taken for east."""

    def __init__(self) -> None:
        self.low, self.high, self.upward = np.full(3, np.inf), np.full(3, -np.inf), 0.0

    def add(self, surfaces: Iterable[Surface]) -> None:
        for surface in surfaces:
            points, faces = surface.mesh.points, surface.mesh.faces
            self.low, self.high = np.minimum(self.low, points.min(0)), np.maximum(self.high, points.max(0))
            if isinstance(faces, list):  # Over a closed shell, the sum is its volume.
                sign = {"RoofSurface": 1e4, "GroundSurface": -1e4}.get(surface.role.kind if surface.role else "")
                self.upward += area_vector(points[faces[0][0]])[2] * (sign or points[:, 2].mean())

    def place(self, crs: str | None, path: Path) -> Place:
        return Place.around(self.low, self.high, crs, path, self.upward < 0)


def polygon(rings: Sequence[np.ndarray], uvs: Sequence[np.ndarray] | None, material: Material, **about: Any) -> Surface:
    """A city model's polygon, from its rings of (n, 3) points. A texture whose (n, 2) UVs do not fit is dropped."""
    mesh = Mesh(np.concatenate(rings), [face_of(rings)])
    if uvs and [len(ring) for ring in uvs] == [len(ring) for ring in rings] and np.isfinite(np.concatenate(uvs)).all():
        return Surface(mesh, material, np.concatenate(uvs), **about)
    return Surface(mesh, material, **about)


def city_material(role: Role | None, texture: Texture | None, colour: Colour | None) -> Material:
    """A city model's texture is not tinted by the surface's colour."""
    if texture:
        return Material(WHITE, texture, "textured")
    return Material(colour or PLAIN.get(role.kind if role else None, PLAIN[None]))


def to_linear(colour: Any) -> np.ndarray:
    """sRGB as glTF's linear values."""
    colour = np.asarray(colour)
    return np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)


def from_linear(colour: Any) -> np.ndarray:
    colour = np.asarray(colour)
    return np.where(colour <= 0.0031308, colour * 12.92, 1.055 * colour ** (1 / 2.4) - 0.055)
