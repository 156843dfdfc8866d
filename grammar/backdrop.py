"""What lies under and behind a rendered house: paper, cloth, tiles, a wooden table, and things that are no cubes."""

import cv2
import numpy as np
from numpy.random import Generator

from muntin.grammar.camera import Camera


def backdrop(rng: Generator, camera: Camera, side: int, wood: np.ndarray, busy: bool) -> np.ndarray:
    """(side, side, 3) linear RGB before any light. `wood` is the cubes' colour, which a table may share."""
    if not busy:
        colour = rng.uniform(0.6, 0.9) * np.exp(rng.normal(0, 0.04, 3)) if rng.random() < 0.7 else _colour(rng, wood)
        picture: np.ndarray = np.empty((side, side, 3), np.float32)
        picture[:] = colour
    else:
        picture = on_table(_pattern(rng, wood), camera, side, -12 + rng.normal(0, 2, 2), 30 / 256, cv2.BORDER_REFLECT)
    edge = rng.uniform(0, 0.6) + rng.normal(0, 0.1) * np.linspace(-1, 1, side)
    behind = (edge - np.linspace(0, 1, side)[:, None]) / np.exp(rng.uniform(np.log(0.005), np.log(0.3)))
    wall = _pattern(rng, wood) if busy and rng.random() < 0.6 else picture * rng.uniform(0.65, 1.2)
    share = np.clip(behind + 0.5, 0, 1).astype(np.float32)
    picture = cv2.blendLinear(picture, cv2.resize(wall, (side, side)), 1 - share, share)
    for _ in range(rng.integers(14) * busy * (rng.random() < 0.6)):
        _clutter(rng, picture, wood)
    return picture * np.exp(blotches(rng, (side, side), int(rng.integers(2, 6))) * rng.uniform(0, 0.18))[..., None]


def on_table(
    texture: np.ndarray, camera: Camera, side: int, corner: np.ndarray, step: float, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    """A texture that lies on the table from `corner`, at `step` cubes a texel, as the camera sees it."""
    plane = camera.K @ np.column_stack([camera.R[:, :2], camera.t])
    to_texel = np.linalg.inv(plane @ [[step, 0, corner[0]], [0, step, corner[1]], [0, 0, 1]])
    x, y = np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2, sparse=True)
    u, v, w = (a * x + b * y + c for a, b, c in to_texel.astype(np.float32))
    w = np.maximum(w, 0.01)  # Near and above the horizon, the texture stays a hundred cubes away.
    return cv2.remap(texture, u / w, v / w, cv2.INTER_LINEAR, borderMode=border)


def blotches(rng: Generator, shape: tuple[int, int], across: int, down: int | None = None) -> np.ndarray:
    """Smooth noise with this many bumps across and down."""
    bumps = rng.standard_normal((down or across, across), np.float32)
    return cv2.resize(bumps, shape, interpolation=cv2.INTER_CUBIC)


def _colour(rng: Generator, wood: np.ndarray) -> np.ndarray:
    if rng.random() < 0.25:
        return np.asarray(wood * np.exp(rng.normal(-0.2, 0.4) + rng.normal(0, 0.1, 3))).clip(0, 1)
    return np.asarray(rng.uniform(0.1, 0.95) ** 2 * np.exp(rng.normal(0, rng.uniform(0, 0.7), 3))).clip(0, 1)


def _pattern(rng: Generator, wood: np.ndarray) -> np.ndarray:
    shape, kind = (256, 256), rng.integers(4)
    if kind == 0:  # Grain.
        shade = blotches(rng, shape, int(rng.integers(30, 200)), int(rng.integers(3, 12))) * rng.uniform(0.05, 0.25)
    elif kind == 1:  # Tiles, a cutting mat or a checked cloth.
        count = rng.integers(4, 40, 2)
        tiles = rng.standard_normal(count, np.float32) * rng.uniform(0, 0.4)
        shade = cv2.resize(tiles, shape, interpolation=cv2.INTER_NEAREST)
        line = rng.normal(-0.3, 0.6)
        shade[np.arange(count[0]) * 256 // count[0]] = shade[:, np.arange(count[1]) * 256 // count[1]] = line
    else:
        shade = sum(blotches(rng, shape, across) * rng.random() ** 2 * 0.3 for across in (6, 20, 60, 200))
    tint = rng.uniform(0.6, 1.4, 3).astype(np.float32)
    return np.asarray(_colour(rng, wood).astype(np.float32) * np.exp(shade[..., None] * tint), np.float32)


def _clutter(rng: Generator, picture: np.ndarray, wood: np.ndarray) -> None:
    side, colour = len(picture), _colour(rng, wood)
    centre, size = rng.uniform(0, side, 2), side * np.exp(rng.uniform(-4.5, -1, 2))
    box = (tuple(centre), tuple(size), float(rng.choice([0, rng.uniform(0, 180)])))
    if rng.random() < 0.35:
        cv2.ellipse(picture, box, colour.tolist(), -1)
        return
    corners = cv2.boxPoints(box) + rng.normal(0, size.min() * 0.1 * rng.integers(2), (4, 2))
    for repeat in range(rng.choice([1, int(rng.integers(2, 8))], p=[0.8, 0.2])):
        cv2.fillPoly(picture, [(corners + np.array([repeat * size[0] * 1.4, 0])).astype(np.int32)], colour.tolist())
