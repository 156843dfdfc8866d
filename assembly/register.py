"""Bringing photos with estimated cameras onto one lattice. Angles are in radians."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.signal import correlate

from muntin.assembly.pose import clear_cubes, locate, lone_cameras
from muntin.assembly.rays import Block, Rays
from muntin.assembly.views import View
from muntin.grammar.camera import Camera
from muntin.grammar.house import quarter_turns

MARGIN = 3
BEAM = 4
CLASH = 2.5
"""A cube that one photo shows and another looks through counts this many times as much as one that both show."""


@dataclass(frozen=True)
class Evidence:
    """What some photos say of each cell of a block, from 0 to 1, and their cameras by the photos' places."""

    low: np.ndarray
    shown: np.ndarray
    free: np.ndarray
    cameras: dict[int, Camera]
    score: float = 0

    def turned(self, quarters: int) -> Evidence:
        turn = quarter_turns(quarters)
        low = np.minimum(turn @ self.low, turn @ (self.low + self.shown.shape))
        cameras = {place: camera.moved(turn, np.zeros(3)) for place, camera in self.cameras.items()}
        return Evidence(low, np.rot90(self.shown, quarters), np.rot90(self.free, quarters), cameras, self.score)

    def joined(self, other: Evidence, shift: np.ndarray, gain: float) -> Evidence:
        lows = self.low, other.low + shift
        low, high = np.minimum(*lows), np.maximum(lows[0] + self.shown.shape, lows[1] + other.shown.shape)

        def larger(*grids: np.ndarray) -> np.ndarray:
            margins = (
                np.column_stack([at - low, high - at - grid.shape]) for at, grid in zip(lows, grids, strict=True)
            )
            return np.asarray(np.maximum(*map(np.pad, grids, margins, strict=True)))

        cameras = self.cameras | {place: camera.moved(np.eye(3), shift) for place, camera in other.cameras.items()}
        return Evidence(
            low,
            larger(self.shown, other.shown),
            larger(self.free, other.free),
            cameras,
            self.score + other.score + gain,
        )


def estimate_cameras(views: list[View], angles: list[float] | None) -> list[tuple[list[Camera], float]]:
    """The likeliest ways for these views to show one house: a camera for each, and their `_strain`."""
    layers = int(max(clear_cubes(view)[0][:, 3].max() for view in views)) + 3
    singles = [
        [_evidence(place, views[place], camera, layers, -worse / 2) for worse, camera in cameras]
        for place, cameras in enumerate(lone_cameras(views))
    ]
    turns = [[single.turned(quarters) for single in some for quarters in range(4)] for some in singles]
    # A slanted view of many cubes is the surest start.
    beam = max(singles, key=lambda some: some[0].shown.sum() * (1.5 + _slant(some[0])))
    for _ in views[1:]:
        options = [
            (known.score + new.score + gain - _strain(known.cameras | new.cameras, angles), known, new, shift, gain)
            for known in beam
            for place in _next_views(known, len(views))
            for new in turns[place]
            for gain, shift in _shifts(known, new)
        ]
        options.sort(key=lambda option: -option[0])
        kept: dict[bytes, tuple[float, Evidence]] = {}
        for score, known, new, shift, gain in options:
            joined = known.joined(new, shift, gain)
            eyes = [(place, *camera.position.round(2)) for place, camera in sorted(joined.cameras.items())]
            kept.setdefault(np.array(eyes).tobytes(), (score, joined))
            if len(kept) == BEAM:
                break
        beam = [found for score, found in kept.values() if len(found.cameras) < len(views) or score > options[0][0] - 4]
    rigs = ([found.cameras[place] for place in range(len(views))] for found in beam)
    return [(_facing_front(rig, angles), _strain(dict(enumerate(rig)), angles)) for rig in rigs]


def _evidence(place: int, view: View, camera: Camera, layers: int, score: float) -> Evidence:
    block = Block.around(locate(camera, clear_cubes(view)[0]), MARGIN)
    block = Block(block.low, (*block.shape[:2], layers))
    rays = Rays.of(view, camera, block, 6)
    shown, free = (grid(block.size).reshape(block.shape) for grid in (rays.support, rays.seen_through))
    return Evidence(block.low, (shown / 0.4).clip(0, 1), ((free - 0.05) / 0.3).clip(0, 1), {place: camera}, score)


def _slant(single: Evidence) -> float:
    (camera,) = single.cameras.values()
    return abs(math.sin(2 * camera.azimuth))


def _next_views(known: Evidence, count: int) -> list[int]:
    """Up to three that are not yet placed, nearest in the files' order to one that is."""
    left = set(range(count)) - set(known.cameras)
    return sorted(left, key=lambda place: min(abs(place - other) for other in known.cameras))[:3]


def _shifts(known: Evidence, new: Evidence) -> list[tuple[float, np.ndarray]]:
    """The two best shifts of `new`, each with how well it then agrees."""

    def overlap(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        margins = [(count - 1, count - 1) for count in theirs.shape[:2]]
        return np.asarray(correlate(np.pad(ours, [*margins, (0, 0)]), theirs, "valid", "fft")[..., 0])

    # A cube fills its column below it, and an empty cell empties it above.
    solid, solid_new = (np.maximum.accumulate(one.shown[..., ::-1], 2)[..., ::-1] for one in (known, new))
    empty, empty_new = (np.maximum.accumulate(one.free, 2) for one in (known, new))
    gains = overlap(0.5 * solid - CLASH * empty, solid_new) - CLASH * overlap(solid, empty_new)
    gains += 0.5 * overlap(known.shown, new.shown)
    best = np.column_stack(np.unravel_index(np.argsort(-gains, None)[:2], gains.shape))
    return [
        (gains[i, j], known.low - new.low + (i + 1 - len(new.shown), j + 1 - new.shown.shape[1], 0)) for i, j in best
    ]


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)


def _offsets(azimuths: np.ndarray, angles: np.ndarray) -> tuple[float, float]:
    """How badly the stated angles fit, turning either way, and the azimuth at which they start."""
    fits = []
    for sign in (1, -1):
        start = np.angle(np.exp(1j * (azimuths - sign * angles)).sum())
        misfit = np.minimum(np.square(_wrapped(azimuths - sign * angles - start) / math.radians(15)), 9).sum()
        fits.append((misfit + 0.3 * (sign < 0), start))
    return min(fits)


def _strain(cameras: dict[int, Camera], angles: list[float] | None) -> float:
    """How unlikely these directions are. With no angles, people take photos in order, close together, none twice."""
    places = sorted(cameras)
    azimuths = np.array([cameras[place].azimuth for place in places])
    if angles:
        return _offsets(azimuths, np.array(angles)[places])[0]
    gaps, steps = np.sort(_gaps(azimuths)[1])[:-1], _wrapped(np.diff(azimuths))
    backwards = min(steps.clip(0).sum(), -steps.clip(max=0).sum())
    return float(2 * (gaps - math.radians(45)).clip(0).sum() + 3 * (gaps < math.radians(8)).sum() + 0.7 * backwards)


def _gaps(azimuths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The azimuths in their order round the house, and the gap before each."""
    ring = np.sort(azimuths)
    return ring, np.diff(ring, prepend=ring[-1] - 2 * np.pi)


def _facing_front(cameras: list[Camera], angles: list[float] | None) -> list[Camera]:
    """Turn the lattice's front to the angle 0, or else to the leftmost photo, or to the first if they go round."""
    azimuths = np.array([camera.azimuth for camera in cameras])
    ring, gaps = _gaps(azimuths)
    front = ring[gaps.argmax()] if gaps.max() > 1.1 * np.pi else azimuths[0]
    turn = quarter_turns(-round((_offsets(azimuths, np.array(angles))[1] if angles else front) / (np.pi / 2)))
    return [camera.moved(turn, np.zeros(3)) for camera in cameras]
