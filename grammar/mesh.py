"""Meshes of flat polygons, which keep their polygons for city formats and give triangles for the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely
from mapbox_earcut import triangulate_float64

Face = list[list[int]]
"""A polygon's outer ring and then its holes, as places in the points. From outside, the first runs anticlockwise."""


@dataclass
class Mesh:
    """(n, 3) points, and either polygons or (m, 3) triangles."""

    points: np.ndarray
    faces: list[Face] | np.ndarray

    @cached_property
    def triangles(self) -> np.ndarray:
        if isinstance(self.faces, np.ndarray):
            return self.faces
        return np.array([corner for face in self.faces for corner in self._split(face)], int).reshape(-1, 3)

    @property
    def polygons(self) -> list[Face]:
        return self.faces[:, None].tolist() if isinstance(self.faces, np.ndarray) else self.faces

    def _split(self, face: Face) -> list[int]:
        if len(face) == 1 and len(face[0]) == 3:
            return face[0]
        places, normal = np.concatenate(face), area_vector(self.points[face[0]])
        axis = int(np.abs(normal).argmax())
        flat = self.points[places][:, [(axis + 1) % 3, (axis + 2) % 3][:: 1 if normal[axis] > 0 else -1]]
        ends = np.cumsum([len(ring) for ring in face], dtype=np.uint32)
        # Ear clipping drops points that lie exactly in line, which leaves cracks. A fixed tremor keeps them.
        tremor = np.sin(np.arange(flat.size).reshape(-1, 2) ** 2 * 0.7 + 1) * 1e-9
        corners: list[int] = places[triangulate_float64(flat - flat[0] + tremor, ends)].tolist()
        return corners

    @classmethod
    def joined(cls, meshes: Sequence[Mesh]) -> Mesh:
        starts = np.cumsum([0] + [len(mesh.points) for mesh in meshes]).tolist()
        pairs = list(zip(meshes, starts, strict=False))
        faces = [[[i + start for i in ring] for ring in face] for mesh, start in pairs for face in mesh.polygons]
        whole = cls(np.concatenate([mesh.points for mesh in meshes]), faces)
        whole.triangles = np.concatenate([mesh.triangles + start for mesh, start in pairs])
        return whole


def area_vector(ring: np.ndarray) -> np.ndarray:
    """A ring's normal, as long as its area."""
    spokes = ring - ring[0]
    products = spokes[:-1].T @ spokes[1:]
    return np.asarray((products - products.T)[[1, 2, 0], [2, 0, 1]] / 2)


def areas(shape: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """The polygons in a shape, without the lines and specks that cutting leaves."""
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if isinstance(part, shapely.Polygon) and part.area > 1e-10:
            yield part


def face_of(rings: Sequence[np.ndarray], first: int = 0) -> Face:
    """The face of rings whose points follow each other from place `first`."""
    starts = np.cumsum([first, *map(len, rings)]).tolist()
    return [list(range(start, end)) for start, end in pairwise(starts)]


def rings_of(polygon: shapely.Polygon) -> list[np.ndarray]:
    """A polygon's (n, 3) rings in the plane z = 0, facing up."""
    rings = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.orient_polygons(polygon)))
    return [np.c_[ring, np.zeros(len(ring))] for ring in rings]


def flat(polygon: shapely.Polygon) -> Mesh:
    """A polygon in the plane z = 0, facing up."""
    rings = rings_of(polygon)
    return Mesh(np.concatenate(rings), [face_of(rings)])


def prism(polygon: shapely.Polygon, back: float, front: float) -> Mesh:
    """A closed solid between two heights of z."""
    top = flat(polygon)
    n, (face,) = len(top.points), top.polygons
    sides = [[b, a, a + n, b + n] for ring in face for a, b in zip(ring, ring[1:] + ring[:1], strict=True)]
    faces = [face, [[i + n for i in reversed(ring)] for ring in face], *([side] for side in sides)]
    solid = Mesh(np.concatenate([top.points + (0, 0, front), top.points + (0, 0, back)]), faces)
    halves = np.array(sides)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    solid.triangles = np.concatenate([top.triangles, top.triangles[:, ::-1] + n, halves])
    return solid
