"""One wall with its windows as triangles, in the wall's own axes, made again only where an edit changed it."""

from dataclasses import dataclass

import numpy as np
import shapely

from muntin.facade.build import Hole, openings
from muntin.facade.editing import Edit
from muntin.facade.sheet import Sheet
from muntin.facade.walls import area_vectors
from muntin.files.cache import digest
from muntin.grammar.mesh import Mesh, areas, flat
from muntin.grammar.window_mesh import window_solids

GREY = "#c9c5bd"


@dataclass
class Piece:
    """(n, 3, 3) `corners`, whose `key` changes with them. With no `colour`, they show the wall's picture.

    Each row of `copies` places them once: x, y, and the scale across and up.
    """

    key: str
    corners: np.ndarray
    colour: str | None
    copies: list[list[float]]


class Preview:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self._made = sheet, dict[str, dict[str, np.ndarray]]()
        wall, others = sheet.wall, []
        own = [*wall.pieces, *(wall.back.pieces if wall.back else [])]
        for surface in (surface for part in sheet.building.parts for surface in part.shown):
            gone = [triangle for piece in own if piece.surface is surface for triangle in piece.triangles]
            others.append(surface.mesh.points[np.delete(surface.mesh.triangles, gone, 0)])
        rest = (np.concatenate([np.zeros((0, 3, 3)), *others]) - wall.origin) @ wall.axes.T
        self._rest = rest[rest[..., 2].max(1) < 1]  # What stands before a courtyard's wall would hide it.

    def pieces(self, edit: Edit) -> tuple[list[Piece], set[int]]:
        """What to draw, and the windows that cannot be built."""
        instances, made, once = [edit.instances[one] for one in edit.windows], {}, [[0.0, 0, 1, 1]]
        holes, copies = openings(self.sheet.wall, instances, edit.clusters), dict[int, list[list[float]]]()
        for one in (instances[place] for place in holes):
            assert one.transform
            copies.setdefault(one.cluster, []).append([*one.transform.centre, *one.transform.scale])
        key = digest(self.sheet.entry.size, [(hole.wkb, depth) for hole, depth in holes.values()])
        made[key] = self._made.get(key) or {"wall": self._wall(list(holes.values()))}
        pieces = [Piece(key, made[key]["wall"], None, once), Piece(f"around {id(self)}", self._rest, GREY, once)]
        for cluster in (edit.clusters[id] for id in copies):
            key = digest(cluster.grammar.model_dump_json())
            made[key] = self._made.get(key) or {
                name: _corners(mesh) for name, mesh in window_solids(cluster.grammar).items()
            }
            pieces += [
                Piece(key + name, corners, getattr(cluster.materials, name), copies[cluster.id])
                for name, corners in made[key].items()
            ]
        self._made = made
        return pieces, {one for place, one in enumerate(edit.windows) if place not in holes}

    def _wall(self, holes: list[Hole]) -> np.ndarray:
        """Its face and the reveals, which is all that shows from outside, and far quicker to make than its solid."""
        outlines = shapely.orient_polygons([hole for hole, _ in holes])
        faces = [_corners(flat(part)) for part in areas(self.sheet.wall.outline - shapely.multipolygons(outlines))]
        points, owners = shapely.get_coordinates(outlines, return_index=True)
        front, back = (np.c_[points, -share * np.array([depth for _, depth in holes])[owners]] for share in (0, 1))
        edges = np.flatnonzero(owners[1:] == owners[:-1])
        quads = np.stack([front[edges], front[edges + 1], back[edges + 1], back[edges]], 1)
        return np.concatenate([*faces, quads[:, :3], quads[:, [0, 2, 3]]])


def _corners(mesh: Mesh) -> np.ndarray:
    """Without the triangles that face into the wall."""
    corners = mesh.points[mesh.triangles]
    return np.asarray(corners[area_vectors(corners)[:, 2] > -1e-9])
