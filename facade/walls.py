"""Finding a building's flat walls among its surfaces, and rectifying each through its UVs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from muntin.facade.model import WALLED, Building, Model, Part, Role, Surface
from muntin.facade.textures import Texture
from muntin.grammar.mesh import area_vector

LEAN = 0.26
"""The largest upward or downward share of a wall's normal: 15°."""

SMALLEST = 1.0
"""A wall is at least this wide and high, in metres."""

PIXELS_A_METRE, MOST_PIXELS = (20, 150), 40_000_000
"""A rectified picture keeps its texture's resolution within these."""


@dataclass(eq=False)
class Piece:
    """A polygon, or one triangle of a mesh, on a wall. `triangles` are places in its surface's."""

    surface: Surface
    triangles: np.ndarray

    @property
    def corners(self) -> np.ndarray:
        return np.asarray(self.surface.mesh.triangles[self.triangles])

    @property
    def rings(self) -> list[list[int]]:
        faces = self.surface.mesh.faces
        return faces[self.triangles].tolist() if isinstance(faces, np.ndarray) else faces[0]


class Wall:
    """Neighbouring pieces in one upright plane.

    Attributes:
        axes: Rows for right, up and out, as seen from outside. On the wall, a point is in metres along the first two.
        origin: The bottom-left corner.
        outline: Its shape on the wall. `shapes` has each piece's.
        role: What its new surfaces are, where the file gives none.
        turned: Whether it faces the other way than its corners say.
        back: Its other side, where the file has faces for that too.
    """

    def __init__(self, part: Part, pieces: list[Piece], turned: bool = False) -> None:
        self.part, self.pieces, self.turned = part, pieces, turned
        self.back: Wall | None = None
        self.role = Role("WallSurface")
        corners = np.concatenate([piece.surface.mesh.points[piece.corners] for piece in pieces])
        sides = area_vectors(corners)
        out = sides.sum(0) / np.linalg.norm(sides.sum(0)) * (-1 if turned else 1)
        right = np.array([-out[1], out[0], 0]) / np.hypot(*out[:2])
        self.axes = np.array([right, np.cross(out, right), out])
        along = corners @ self.axes.T
        level = np.average(along[..., 2].mean(1), weights=np.linalg.norm(sides, axis=1))
        self.origin = np.r_[along[..., :2].min((0, 1)), level] @ self.axes
        self.size = np.ptp(along[..., :2], axis=(0, 1))

    def flatten(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points - self.origin) @ self.axes[:2].T)

    def lift(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) places on and before the wall, in the model."""
        return np.asarray(points @ self.axes + self.origin)

    @cached_property
    def shapes(self) -> list[shapely.Geometry]:
        rings = ([self.flatten(piece.surface.mesh.points[ring]) for ring in piece.rings] for piece in self.pieces)
        return [shapely.make_valid(shapely.Polygon(outer, holes), method="structure") for outer, *holes in rings]

    @cached_property
    def outline(self) -> shapely.Geometry:
        return shapely.union_all(self.shapes, grid_size=1e-6)

    @cached_property
    def textured(self) -> shapely.Geometry:
        shapes = [shape for shape, piece in zip(self.shapes, self.pieces, strict=True) if piece.surface.uvs is not None]
        return shapely.union_all(shapes, grid_size=1e-6)

    def uvs(self, piece: Piece, places: np.ndarray) -> np.ndarray | None:
        """A piece's texture coordinates at (n, 2) places on the wall, each from the triangle that it lies most in."""
        if piece.surface.uvs is None:
            return None
        corners = piece.corners
        spans = np.pad(self.flatten(piece.surface.mesh.points[corners]), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        real = np.abs(np.linalg.det(spans)) >= np.abs(np.linalg.det(spans)).max() * 1e-6
        shares = np.c_[places, np.ones(len(places))] @ np.linalg.inv(spans[real])
        best = shares.min(2).argmax(0)
        return np.asarray((shares[best, np.arange(len(places)), None] @ piece.surface.uvs[corners[real][best]])[:, 0])

    def rectify(self) -> tuple[np.ndarray, float]:
        """The wall seen straight on, as RGB bytes, and the pixels a metre that its texture has."""
        maps = list(self._texture_maps())
        weights = [shapely.Polygon(corners).area for corners, _, _ in maps]
        if not maps:
            return np.zeros((1, 1, 3), np.uint8), 0
        stretches = np.linalg.svd(np.array([matrix[:, :2] for _, matrix, _ in maps]), compute_uv=False)
        density = float(np.sqrt(np.average(stretches.prod(1), weights=weights)))
        scale = min(
            np.clip(np.average(stretches[:, 0], weights=weights), *PIXELS_A_METRE),
            8 * max(density, 0.1),
            (MOST_PIXELS / self.size.prod()) ** 0.5,
        )
        width, height = np.clip((self.size * scale).round().astype(int), 1, 32000)
        step = self.size / (width, height)
        from_pixels = np.array([[step[0], 0, step[0] / 2], [0, -step[1], self.size[1] - step[1] / 2], [0, 0, 1]])
        picture, painted = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
        for corners, matrix, texture in maps:
            at = (corners - from_pixels[:2, 2]) / (step[0], -step[1])
            x0, y0 = np.clip(np.floor(at.min(0)).astype(int), 0, (width - 1, height - 1))
            window = np.s_[y0 : int(at[:, 1].max()) + 2, x0 : int(at[:, 0].max()) + 2]
            mask, pixels = np.zeros_like(painted[window]), texture.pixels()
            cv2.fillConvexPoly(mask, ((at - (x0, y0)) * 16).round().astype(np.int32), 1, cv2.LINE_8, 4)
            reach = np.c_[corners, np.ones(3)] @ matrix.T / pixels.shape[1::-1]
            edge = cv2.BORDER_WRAP if np.abs(reach - 0.5).max() > 0.6 else cv2.BORDER_REPLICATE
            warp = matrix @ from_pixels @ np.array([[1, 0, x0], [0, 1, y0], [0, 0, 1]])
            seen = cv2.warpAffine(
                pixels, warp, mask.shape[::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderMode=edge
            )
            np.copyto(picture[window], seen, where=mask[..., None] > 0)
            painted[window] |= mask
        picture[painted == 0] = cv2.mean(picture, painted)[:3]
        return picture, density

    def _texture_maps(self) -> Iterator[tuple[np.ndarray, np.ndarray, Texture]]:
        """Each textured triangle's corners on the wall, and the (2, 3) matrix from the wall to its texture's pixels."""
        for piece in self.pieces:
            surface, texture = piece.surface, piece.surface.material.texture
            if texture and surface.uvs is not None:
                height, width = texture.pixels().shape[:2]
                for triangle in piece.corners:
                    corners = self.flatten(surface.mesh.points[triangle])
                    if abs(np.linalg.det(span := np.c_[corners, np.ones(3)])) > 1e-6:
                        at = surface.uvs[triangle] * (width, -height) + (-0.5, height - 0.5)
                        yield corners, np.linalg.solve(span, at).T, texture


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """The normals of (n, 3, 3) triangles, each as long as its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def _flat_walls(part: Part, grain: float) -> list[Wall]:
    """The walls of a building's part, facing as their corners say."""
    pieces, normals = [], []
    for surface in part.shown if part.kind in WALLED else []:
        if surface.role is None or surface.role.kind == "WallSurface":
            mesh = surface.mesh
            whole = not isinstance(mesh.faces, np.ndarray)
            sides = area_vector(mesh.points[mesh.faces[0][0]])[None] if whole else area_vectors(mesh.points[mesh.faces])
            sizes = np.linalg.norm(sides, axis=1)
            for place in np.flatnonzero(
                (np.abs(sides[:, 2]) < LEAN * sizes) & (sizes > 1e-5) & bool(len(mesh.triangles))
            ):
                pieces.append(Piece(surface, np.arange(len(mesh.triangles)) if whole else np.array([place])))
                normals.append(sides[place])
    if not pieces:
        return []
    sizes = np.linalg.norm(normals, axis=1)
    corners = [piece.surface.mesh.points[piece.corners] for piece in pieces]
    groups = _planes(corners, np.array(normals) / sizes[:, None], sizes, grain)
    walls = (Wall(part, [pieces[place] for place in group]) for group in groups)
    return [wall for wall in walls if wall.size.min() >= SMALLEST]


def _planes(corners: list[np.ndarray], normals: np.ndarray, sizes: np.ndarray, grain: float) -> list[list[int]]:
    """Groups of pieces that are joined by edges, and lie in the plane of the largest among them."""
    owner, points = np.repeat(np.arange(len(corners)), [len(some) for some in corners]), np.concatenate(corners)
    ends = np.unique(points.reshape(-1, 3).round(3) + 0.0, axis=0, return_inverse=True)[1].reshape(-1, 3)
    edges = np.sort(np.stack([ends, np.roll(ends, 1, 1)], -1), -1).reshape(-1, 2) @ (ends.size, 1)
    order = edges.argsort(kind="stable")
    # With two-sided faces, four triangles share an edge.
    pairs = np.concatenate([np.c_[order[:-step], order[step:]] for step in (1, 2, 3)])
    a, b = owner[pairs[edges[pairs[:, 0]] == edges[pairs[:, 1]]] // 3].T
    neighbours: list[list[int]] = [[] for _ in corners]
    for one, other in zip(a.tolist(), b.tolist(), strict=True):
        neighbours[one].append(other)
        neighbours[other].append(one)
    free, slack, turn = np.ones(len(corners), bool), 0.04 + 1.5 * grain, 0.98 - min(grain, 0.25)
    groups = []
    for seed in np.argsort(-sizes, kind="stable").tolist():
        if free[seed]:
            group, level, free[seed] = [seed], (corners[seed] @ normals[seed]).mean(), False
            for member in group:
                for other in neighbours[member]:
                    if (
                        free[other]
                        and normals[other] @ normals[seed] > turn
                        and np.abs(corners[other] @ normals[seed] - level).max() < slack
                    ):
                        group.append(other)
                        free[other] = False
            if sizes[group].sum() >= SMALLEST**2:
                groups.append(sorted(group))
    return sorted(groups)


def walls_of(building: Building, model: Model) -> list[Wall]:
    """A building's walls, each facing away from the roof above it. The two sides of one wall count once."""
    corners = building.corners()
    sides = area_vectors(corners)
    lids = corners[np.abs(sides[:, 2]) > LEAN * np.linalg.norm(sides, axis=1)]
    plan, tops = shapely.STRtree(shapely.polygons(lids[..., :2])), lids[..., 2].max(1)

    def roofed(wall: Wall, reach: float) -> bool:
        """Whether the building covers the places this far before the wall."""
        places = wall.lift(np.c_[np.outer((0.25, 0.5, 0.75), (wall.size[0], 0)) + (0, wall.size[1] / 2), [reach] * 3])
        below, above = plan.query(shapely.points(places[:, :2]), "intersects")
        return len(set(below[tops[above] > places[below, 2]])) == 3

    walls, reach = [], 0.7 + model.grain
    for part in building.parts:
        seen: dict[bytes, Wall] = {}
        for wall in _flat_walls(part, model.grain):
            if (indoors := roofed(wall, reach)) and roofed(wall, -reach):
                walls.append(wall)
                continue
            wall = Wall(part, wall.pieces, turned=True) if indoors and model.format in ("obj", "gltf") else wall
            points = np.concatenate([piece.surface.mesh.points[piece.corners.ravel()] for piece in wall.pieces])
            twin = seen.setdefault(key := np.unique(points.round(3) + 0.0, axis=0).tobytes(), wall)
            if twin is not wall:
                front, back = sorted((twin, wall), key=lambda side: (side.textured.is_empty, side.turned))
                seen[key], front.back = front, back
        walls += seen.values()
    return walls
