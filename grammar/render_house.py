"""Pictures of cube houses with exact labels, in varied wood, light, background and view. It needs no OpenGL."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from muntin.grammar.backdrop import backdrop, on_table
from muntin.grammar.camera import Camera, direction, intrinsics
from muntin.grammar.house import CLASSES, House
from muntin.grammar.trace import NODES, gather, rasterise, shade

CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
NORMALS = np.repeat(np.eye(3), 2, 0) * np.tile([-1, 1], 3)[:, None]
_SIDES = NORMALS[[[2, 3, 4, 5]] * 2 + [[4, 5, 0, 1]] * 2 + [[0, 1, 2, 3]] * 2]
"""The directions of each face's four edges, in the order that `shade` expects."""


@dataclass(frozen=True)
class Render:
    """A picture and its labels.

    Attributes:
        picture: (side, side, 3) RGB bytes.
        cubes: At each pixel's centre, the cube's place in the house counted from 1, or 0.
        classes: The same for its place in `CLASSES`.
        sightings: A row of `SIGHTING` for each cube.
    """

    picture: np.ndarray
    cubes: np.ndarray
    classes: np.ndarray
    sightings: np.ndarray


def look(cells: np.ndarray, camera: Camera, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of these cells each pixel shows, counted from 1, with its face and its depth."""
    return _look(np.column_stack([cells + 0.5, np.tile([0.5, 1, 0], (len(cells), 1))]), camera, shape)


def random_camera(rng: Generator, house: House, side: int, azimuth: float | None = None) -> Camera:
    """Mostly from the front or the right and a little above, with most of the house in the picture."""
    odd = rng.random(5) < (0.35, 0.3, 0.4, 0.35, 0.25)
    if azimuth is None:
        turn = rng.choice([0, 30, 60, 90]) + rng.normal(0, 6) * rng.integers(2)
        azimuth = math.radians(rng.uniform(0, 360) if odd[0] else turn)
    elevation = math.radians(rng.uniform(8, 60) if odd[1] else rng.uniform(18, 38))
    focal = side * (np.exp(rng.uniform(np.log(0.75), np.log(4))) if odd[2] else rng.uniform(0.95, 1.35))
    low, high = house.cells.min(0), house.cells.max(0) + 1
    extent = float(np.linalg.norm(high - low))
    view = max(extent * rng.uniform(0.95, 1.35), rng.uniform(5.5, 9)) * (
        np.exp(rng.uniform(-0.3, 0.7)) if odd[3] else 1
    )
    target = (low + high) / 2 + rng.normal(0, 0.04 * view, 3)
    position = target + max(view * focal / side, extent * 0.9) * direction(azimuth, elevation)
    K = intrinsics(focal, side, side)
    K[:2, 2] += rng.normal(0, 0.03 * side, 2) * odd[2]
    position[2] = max(position[2], 1.3)
    return Camera.aimed(position, azimuth, elevation, math.radians(rng.normal(0, 5 if odd[4] else 0.7)), K)


def render_house(house: House, camera: Camera, side: int, rng: Generator, busy: bool | None = None) -> Render:
    """A square picture. Generators in the same state give the same cubes, wood and light for any camera.

    The background is `busy` or plain; by default, either.
    """
    cells, corner = house.cells, house.cells.min(0) * (1, 1, 0) if house.cubes else np.zeros(3, int)
    cells, camera = cells - corner, camera.moved(np.eye(3), -corner)
    heights = np.zeros(cells.max(0, initial=0)[:2] + 1, np.int64)
    np.add.at(heights, (cells[:, 0], cells[:, 1]), 1)
    cubes, (woods, wood) = _stack(rng, cells), _woods(rng, len(cells))
    busy = rng.random() < 0.45 if busy is None else busy
    picture = backdrop(rng, camera, side, wood, busy)
    lights, lamp = _lights(rng, picture[::8, ::8].mean((0, 1)))
    bounce = wood * gather(heights, np.array([[0, 0, 99.0]]), np.array([5]), lights)[0, :3] * rng.uniform(0.4, 1)

    picture *= _table_light(heights, camera, side, lights, lamp, bounce)
    fine = camera.cropped(0, 0, 2)
    seen = _look(cubes, fine, (2 * side, 2 * side))
    soft, rims = _face_light(cells, heights, seen, lights, bounce), _rims(rng, cells, heights)
    table, bevel = rng.uniform(-1, 1, (64, 64)), rng.uniform(0.008, 0.035)
    shade(picture, seen, cubes, woods, table, soft, rims, heights, fine.position, _to_ray(fine), lamp, bevel)

    which = _look(cubes, camera, (side, side))[0]
    classes = np.array([0, *map(CLASSES.index, house.cubes.values())], np.uint8)[which]
    return Render(_develop(rng, picture), which, classes, camera.sightings(cubes[:, :3]))


def _to_ray(camera: Camera) -> np.ndarray:
    return np.asarray(camera.R.T @ np.linalg.inv(camera.K))


def _look(cubes: np.ndarray, camera: Camera, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    corners = camera.project(cubes[:, None, :3] + CORNERS * (1.15, 1.15, 1.01))[0].clip(-1e5, 1e5)
    boxes = np.hstack([corners.min(1), corners.max(1) + 2]).astype(np.int64)
    seen: tuple[np.ndarray, np.ndarray, np.ndarray] = rasterise(cubes, boxes, camera.position, _to_ray(camera), *shape)
    return seen


def _stack(rng: Generator, cells: np.ndarray) -> np.ndarray:
    """Poses as a hand leaves them: with small gaps, and a little out of line."""
    n, gap = len(cells), rng.uniform(0.002, 0.025) * (1 + 1.5 * (rng.random() < 0.15))
    care = rng.uniform(0.3, 1.3) * (0.004 + gap / 3)
    centres, turns = cells + 0.5 + rng.normal(0, care, (n, 3)) * (1, 1, 0), rng.normal(0, 1.5 * care, n)
    centres[:, 2] -= gap * (cells[:, 2] + 0.5) * (rng.random() < 0.85)
    return np.column_stack([centres, np.full(n, 0.5 - gap / 2), np.cos(turns), np.sin(turns)])


def _woods(rng: Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each cube, as `shade` wants it, and their mean colour. Some sets are mixed or painted."""
    red = rng.uniform(0.5, 0.85) if rng.random() < 0.65 else rng.uniform(0.08, 0.6)
    warmth = rng.uniform(0.35, 1.6) if rng.random() < 0.9 else rng.uniform(0, 0.4)
    wood = red * np.exp(-warmth * np.array([0, rng.uniform(0.3, 0.55), 1]))
    spread = rng.uniform(0.01, 0.1) if rng.random() < 0.8 else rng.uniform(0.1, 0.35)
    colours = wood * np.exp(rng.normal(0, spread, (n, 1)) * (0.8, 1, 1.3) + rng.normal(0, spread / 5, (n, 3)))
    contrast = rng.uniform(0.05, 0.4) if rng.random() < 0.8 else rng.uniform(0, 0.8)
    if rng.random() < 0.07:
        paints = rng.uniform(0.15, 0.95, (rng.integers(1, 7), 3)) ** 2
        colours, wood, contrast = paints[rng.integers(len(paints), size=n)], paints.mean(0), contrast / 3
    angle, pith = rng.uniform(0, 2 * np.pi, n), rng.uniform(0.2, 2.5, n)
    columns = [
        rng.integers(3, size=n),
        pith * np.cos(angle),
        pith * np.sin(angle),
        rng.normal(0, 0.08, (n, 2)),
        np.exp(rng.uniform(1.4, 2.7) + rng.normal(0, 0.25, n)),
        np.full(n, rng.uniform(0.005, 0.06)),
        contrast * rng.uniform(0.5, 1.3, n),
        np.full(n, rng.uniform(0.005, 0.09)),
        colours,
        np.tile([0.75, 1, 1.25], (n, 1)),
        np.full(n, rng.uniform(0, 0.25)),
    ]
    return np.column_stack(columns), wood


def _lights(rng: Generator, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Soft lights for `gather` (the room, the table's glow, a window or two), and one sharp lamp or none."""
    z, spin = np.linspace(-0.97, 0.97, 40), np.arange(40) * 2.399963 + rng.uniform(0, 7)
    around = np.column_stack([np.sqrt(1 - z**2) * np.cos(spin), np.sqrt(1 - z**2) * np.sin(spin), z])
    room = rng.uniform(0.15, 0.8)
    glow = np.where(z[:, None] > 0, room * np.exp(rng.normal(0, 0.06, 3)), ground * rng.uniform(0.5, 1)) / 10
    lights, lamp = [np.column_stack([around, glow, np.ones(40)])], np.zeros(6)
    for share in rng.dirichlet(np.ones(rng.integers(1, 3))):
        towards = direction(rng.normal(0.3, 1.3), rng.uniform(0.25, 1.25))
        colour = (1 - room) * share / max(towards[2], 0.6) * np.exp(rng.normal(0, 0.1) * np.array([1, 0, -1.5]))
        if not lamp.any() and rng.random() < 0.2:
            lamp = np.r_[towards, colour]
            continue
        spread = towards + around[1::3] * rng.uniform(0.08, 0.5)
        spread /= np.linalg.norm(spread, axis=1, keepdims=True)
        lights.append(np.column_stack([spread, np.tile([*colour / len(spread), 0], (len(spread), 1))]))
    return np.vstack(lights), lamp


def _with_bounce(gathered: np.ndarray, bounce: np.ndarray) -> np.ndarray:
    """Where cubes hide the room they shed light of their own colour, and less of it in a deep gap."""
    openness = gathered[..., 3:]
    return np.asarray(gathered[..., :3] + bounce * (1 - openness) * (0.2 + openness), np.float32)


def _table_light(
    heights: np.ndarray, camera: Camera, side: int, lights: np.ndarray, lamp: np.ndarray, bounce: np.ndarray
) -> np.ndarray:
    reach, total = max(heights.shape) + 14, np.zeros((side, side, 3), np.float32)
    for nodes, some in ((56, lights), (200, np.r_[lamp, 0][None])):
        if some.any():
            y, x = np.mgrid[:nodes, :nodes].reshape(2, -1) * (reach / nodes) - 7
            found = gather(heights, np.column_stack([x, y, np.full_like(x, 0.01)]), np.full(len(x), 5), some)
            light = (_with_bounce(found, bounce) if some is lights else found[:, :3]).reshape(nodes, nodes, 3)
            fade = np.minimum(np.hanning(nodes) * 5, 1).astype(np.float32)  # So that no shadow runs on for ever.
            light = light.max((0, 1)) + (light - light.max((0, 1))) * np.outer(fade, fade)[..., None]
            total += on_table(cv2.GaussianBlur(light, (3, 3), 0.7), camera, side, np.array([-7, -7]), reach / nodes)
    return total


def _face_light(
    cells: np.ndarray, heights: np.ndarray, seen: tuple[np.ndarray, ...], lights: np.ndarray, bounce: np.ndarray
) -> np.ndarray:
    shown = np.bincount((seen[0] * 6 + seen[1]).ravel(), minlength=6 * len(cells) + 6)[6:]
    cube, face = np.divmod(np.flatnonzero(shown), 6)
    steps = np.linspace(-0.47, 0.47, NODES)
    nodes = steps[:, None, None] * _SIDES[:, None, None, 1] + steps[:, None] * _SIDES[:, None, None, 3]
    points = (cells[cube] + 0.5 + 0.51 * NORMALS[face])[:, None, None] + nodes[face]
    found = gather(heights, points.reshape(-1, 3), face.repeat(NODES**2), lights)
    light = np.zeros((len(cells), 6, NODES, NODES, 3), np.float32)
    light[cube, face] = _with_bounce(found, bounce).reshape(-1, NODES, NODES, 3)
    return light


def _rims(rng: Generator, cells: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """An edge is dark where it meets another cube or the table, and otherwise may catch the light."""
    i, j, k = np.moveaxis((cells[:, None, None] + _SIDES).astype(int), -1, 0)
    joint = k < np.pad(heights, 1)[i + 1, j + 1]
    dark = rng.uniform(0, 0.85) * rng.uniform(0.5, 1, joint.shape)
    return np.where(joint, -dark, rng.uniform(0, 0.25) * rng.uniform(-0.7, 1, joint.shape))


def _develop(rng: Generator, picture: np.ndarray) -> np.ndarray:
    """What a camera makes of the light: exposure, white balance, a tone curve, blur, noise and JPEG."""
    side, warmth = len(picture), rng.normal(0.1, 0.17)
    gain = np.exp(warmth * np.array([0.6, 0.15, -1.6])) * rng.uniform(0.4, 1.15) / np.quantile(picture[::8, ::8], 0.95)
    off_centre = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    picture = (
        picture * gain.astype(np.float32) * (1 - rng.uniform(0, 0.2) * (off_centre[:, None] + off_centre))[..., None]
    )
    picture = picture.clip(1e-5) / (1 + (knee := rng.uniform(0, 1)) * picture) * (1 + 0.8 * knee)
    picture = cv2.pow(picture, rng.uniform(0.4, 0.6))
    blur = rng.uniform(0.2, 0.7) * (1 + 0.8 * (rng.random() < 0.15))
    picture = cv2.GaussianBlur(picture, (5, 5), blur)
    if rng.random() < 0.3:
        picture += (picture - cv2.GaussianBlur(picture, (5, 5), 1)) * rng.uniform(0, 1)
    picture += rng.standard_normal((side, side, 1), np.float32) * (0.02 * rng.random() ** 2)
    encoded = cv2.imencode(
        ".jpg",
        (picture[..., ::-1].clip(0, 1) * 255).astype(np.uint8),
        [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 99))],
    )[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
