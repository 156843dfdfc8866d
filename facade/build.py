"""From a scene's instances to geometry: openings cut into the walls, their reveals, and each cluster's mesh."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from PIL import ImageColor

from muntin.facade.model import Building, Material, Part, Role, Surface
from muntin.facade.scene import Cluster, Instance
from muntin.facade.walls import Piece, Wall
from muntin.grammar.mesh import Face, Mesh, areas, face_of, rings_of
from muntin.grammar.window_mesh import opening, window_depth, window_solids

SLAB = 0.3
"""The least thickness of a photo's wall, in metres."""

CLEAR = 0.004
"""The least wall around an opening, in metres."""

WRAP = 0.06
"""A reveal shows this many metres of the texture beside its opening."""

Hole = tuple[shapely.Polygon, float]
"""An opening on its wall, and its depth."""


@dataclass(frozen=True, eq=False)
class Copy:
    """One window in place. The (4, 4) `matrix` takes its cluster's mesh into the model."""

    name: str
    cluster: int
    matrix: np.ndarray
    role: Role


@dataclass
class Built:
    """A building with its windows.

    Args:
        surfaces: For each part that got windows, all its surfaces. Those with no opening are the same objects.
        shapes: Each cluster's solids.
        unbuilt: The names of instances that overlap an earlier one, leave their wall, or have no transform.
    """

    building: Building
    surfaces: dict[Part, list[Surface]] = field(default_factory=dict)
    copies: dict[Part, list[Copy]] = field(default_factory=lambda: defaultdict(list))
    shapes: dict[int, list[Surface]] = field(default_factory=dict)
    unbuilt: list[str] = field(default_factory=list)

    def shown(self, part: Part) -> list[Surface]:
        return self.surfaces.get(part, part.shown)


def build(
    building: Building, placed: Mapping[Wall, Sequence[Instance]], clusters: Mapping[int, Cluster], slab: bool
) -> Built:
    """Put the instances into their walls. With `slab`, a wall becomes a solid of its own, as a photo's must."""
    built, replaced = Built(building), defaultdict[Part, dict[Piece, list[Surface]]](dict)
    for wall, instances in placed.items():
        holes = openings(wall, instances, clusters)
        for number, instance in enumerate(instances):
            name, transform = f"{instance.wall}-window{number + 1}", instance.transform
            if transform is None or number not in holes:
                built.unbuilt.append(name)
                continue
            cluster, matrix = clusters[instance.cluster], np.eye(4)
            matrix[:3, :3], matrix[:3, 3] = wall.axes.T * (*transform.scale, 1), wall.lift(np.r_[transform.centre, 0])
            role = wall.pieces[int(shapely.distance(holes[number][0].centroid, wall.shapes).argmin())].surface.role
            built.copies[wall.part].append(Copy(name, cluster.id, matrix, role or wall.role))
            if cluster.id not in built.shapes:
                built.shapes[cluster.id] = cluster_shape(cluster)
        if holes:
            outlines, depths = ([hole[part] for hole in holes.values()] for part in (0, 1))
            replaced[wall.part] |= (_slab if slab else _pockets)(wall, outlines, depths)
        if holes and wall.back:
            replaced[wall.part] |= _pierced(wall, wall.back, outlines)
    for part, pieces in replaced.items():
        built.surfaces[part] = _with_cuts(part, pieces)
    return built


def openings(wall: Wall, instances: Sequence[Instance], clusters: Mapping[int, Cluster]) -> dict[int, Hole]:
    """By their places in `instances`, those that lie on the wall and clear of every earlier one."""
    grammars = {instance.cluster: clusters[instance.cluster].grammar for instance in instances}
    shapes = {id: (shapely.get_coordinates(opening(own)), window_depth(own) + 0.01) for id, own in grammars.items()}
    placed = [(number, one.transform, *shapes[one.cluster]) for number, one in enumerate(instances) if one.transform]
    holes = np.array([shapely.polygons(ring * moved.scale + moved.centre) for _, moved, ring, _ in placed], object)
    fits = shapely.contains(wall.outline.buffer(-CLEAR, join_style="mitre"), holes)
    for later, earlier in sorted(shapely.STRtree(holes).query(holes, "dwithin", CLEAR).T.tolist()):
        fits[later] &= earlier >= later or not fits[earlier]
    return {placed[place][0]: (holes[place], placed[place][3]) for place in np.flatnonzero(fits)}


def cluster_shape(cluster: Cluster) -> list[Surface]:
    """A cluster's solids in its colours."""
    surfaces = []
    for name, mesh in window_solids(cluster.grammar).items():
        red, green, blue = (value / 255 for value in ImageColor.getrgb(getattr(cluster.materials, name))[:3])
        shine = {"glass": 0.15 if cluster.legible else 0.6, "frame": 0.6}.get(name, 0.9)
        surfaces.append(
            Surface(mesh, Material((red, green, blue), name=f"cluster{cluster.id}-{name}", roughness=shine))
        )
    return surfaces


def _with_cuts(part: Part, pieces: Mapping[Piece, list[Surface]]) -> list[Surface]:
    cut = defaultdict(list)
    for piece in pieces:
        cut[piece.surface].append(piece)
    surfaces = []
    for surface in part.shown:
        if surface not in cut:
            surfaces.append(surface)
            continue
        left = np.delete(surface.mesh.triangles, np.concatenate([piece.triangles for piece in cut[surface]]), 0)
        if len(left):
            mesh = Mesh(surface.mesh.points, left)
            surfaces.append(Surface(mesh, surface.material, surface.uvs, surface.role, extras=surface.extras))
        surfaces += [new for piece in cut[surface] for new in pieces[piece]]
    return surfaces


class _Faces:
    """New polygons on and behind one piece of a wall, which show its texture."""

    def __init__(self, wall: Wall, piece: Piece) -> None:
        self.wall, self.piece = wall, piece
        self.points: list[np.ndarray] = []
        self.shows: list[np.ndarray] = []
        self.faces: list[Face] = []

    def add(self, rings: Sequence[np.ndarray], shows: np.ndarray | None = None) -> None:
        """A polygon of (n, 3) rings. `shows` are the places on the wall whose texture its points take."""
        self.faces.append(face_of(rings, len(self.points)))
        self.points.extend(points := np.concatenate(rings))
        self.shows.extend(points[:, :2] if shows is None else shows)

    def add_side(self, edge: np.ndarray, depth: float) -> None:
        """From an edge with the wall on its left, straight back."""
        a, b = edge
        inward = np.array([a[1] - b[1], b[0] - a[0]]) * WRAP / np.linalg.norm(b - a)
        corners = np.array([b, a, a - (0, 0, depth), b - (0, 0, depth)])
        self.add([corners], corners[:, :2] + np.outer((0, 0, 1, 1), inward))

    def surface(self) -> Surface:
        source, places = self.piece.surface, np.array(self.points)
        points, corners = self.wall.lift(places), source.mesh.points[np.concatenate(self.piece.rings)]
        # The piece's own corners stay exactly where they were, even off the plane, so its neighbours still meet it.
        gaps = np.abs(places[:, None] - np.c_[self.wall.flatten(corners), np.zeros(len(corners))]).max(2)
        points = np.where(gaps.min(1, keepdims=True) < 1e-7, corners[gaps.argmin(1)], points)
        return Surface(
            Mesh(points, self.faces),
            source.material,
            self.wall.uvs(self.piece, np.array(self.shows)),
            source.role or self.wall.role,
        )


def _edges(rings: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.stack([ring, np.roll(ring, -1, 0)], 1) for ring in rings])


def _slab(wall: Wall, holes: list[shapely.Polygon], depths: list[float]) -> dict[Piece, list[Surface]]:
    """The wall's one piece as a closed solid, with the openings right through it."""
    faces, thickness = _Faces(wall, wall.pieces[0]), max(SLAB, *depths)
    rings = rings_of(shapely.Polygon(wall.shapes[0].exterior, [hole.exterior for hole in holes]))
    faces.add(rings)
    faces.add([ring[::-1] - (0, 0, thickness) for ring in rings])
    for edge in _edges(rings):
        faces.add_side(edge, thickness)
    return {wall.pieces[0]: [faces.surface()]}


def _pockets(wall: Wall, holes: list[shapely.Polygon], depths: list[float]) -> dict[Piece, list[Surface]]:
    """The pieces that the openings touch, cut. Each opening is closed behind its window, so a closed shell stays so."""
    tree, cut, rims = shapely.STRtree(holes), dict[Piece, _Faces](), defaultdict(list)
    owners = dict[int, _Faces]()
    for piece, shape in zip(wall.pieces, wall.shapes, strict=True):
        if not len(near := tree.query(shape, "intersects")):
            continue
        faces = cut[piece] = _Faces(wall, piece)
        for polygon in areas(shape - shapely.multipolygons(tree.geometries[near])):
            faces.add(rings := rings_of(polygon))
            edges = _edges(rings)
            middles = shapely.points(edges.mean(1)[:, :2])
            for edge, hole in zip(*tree.query(middles, "dwithin", 1e-7), strict=True):
                faces.add_side(edges[edge], depths[hole])
                rims[hole].append(edges[edge, 0])
                owners[hole] = faces
    for hole, points in rims.items():
        rim = np.array(points)
        rim = rim[
            shapely.line_locate_point(
                shapely.orient_polygons(holes[hole]).exterior, shapely.points(rim[:, :2])
            ).argsort()
        ]
        owners[hole].add([rim - (0, 0, depths[hole])], rim[0, :2] + (rim[:, :2] - rim[0, :2]) * 0.01)
    return {piece: [faces.surface()] if faces.faces else [] for piece, faces in cut.items()}


def _pierced(wall: Wall, back: Wall, holes: list[shapely.Polygon]) -> dict[Piece, list[Surface]]:
    """The pieces of a wall's other side, which would cover its windows, with bare holes."""
    through = shapely.transform(
        shapely.multipolygons(holes), lambda xy: back.flatten(wall.lift(np.c_[xy, 0 * xy[:, 0]]))
    )
    cut = {}
    for piece, shape in zip(back.pieces, back.shapes, strict=True):
        faces = _Faces(back, piece)
        for polygon in areas(shape - through):
            faces.add([ring[:: -1 if back.turned else 1] for ring in rings_of(polygon)])
        cut[piece] = [faces.surface()] if faces.faces else []
    return cut
