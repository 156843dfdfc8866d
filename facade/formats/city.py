"""What the two city formats share: polygons with roles."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from muntin.facade.build import Built
from muntin.facade.model import WALLED, Part, Role, Surface
from muntin.facade.walls import LEAN
from muntin.grammar.mesh import Mesh, area_vector


class Roles:
    """The roles of one part's polygons. Where a surface has none, each polygon's direction gives it one."""

    def __init__(self, part: Part) -> None:
        self.walled = part.kind in WALLED
        self.wall, self.roof, self.ground = (Role(f"{kind}Surface") for kind in ("Wall", "Roof", "Ground"))

    def split(self, surface: Surface) -> Iterator[tuple[Role | None, Surface]]:
        """The surface's polygons, by their roles."""
        if surface.role or not self.walled:
            yield surface.role, surface
            return
        points, polygons = surface.mesh.points, surface.mesh.polygons
        sides = np.array([area_vector(points[face[0]]) for face in polygons]).reshape(-1, 3)
        kinds = np.sign(sides[:, 2]) * (np.abs(sides[:, 2]) > LEAN * np.linalg.norm(sides, axis=1))
        for kind, role in ((0, self.wall), (1, self.roof), (-1, self.ground)):
            if faces := [polygons[place] for place in np.flatnonzero(kinds == kind)]:
                yield role, surface if len(faces) == len(polygons) else replace(surface, mesh=Mesh(points, faces))


def seen_shapes(built: Built) -> dict[int, list[Surface]]:
    """Each cluster's solids without their backs, which no one sees and which would add a third to a city's file."""
    shapes: dict[int, list[Surface]] = {}
    for cluster, shape in built.shapes.items():
        shapes[cluster] = []
        for surface in shape:
            points, glass = surface.mesh.points, surface.material.name.endswith("glass")
            facing = [(face, area_vector(points[face[0]])[2]) for face in surface.mesh.polygons]
            faces = [face for face, out in facing if out > (1e-12 if glass else -1e-12)]
            shapes[cluster].append(replace(surface, mesh=Mesh(points, faces)))
    return shapes
