"""One photo's camera from the cubes in it, up to whole steps and quarter turns of the lattice."""

import math

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from muntin.assembly.views import View
from muntin.grammar.camera import Camera

SPREAD = np.array([0.03, 0.03, 0.015, 0.15, 0.03, 0.03, 0.03])
"""How far the network's sightings stray. The centre's is in cubes."""

FOCALS = np.geomspace(0.55, 6, 24)
"""The focal lengths that are tried, in longer sides of the photo."""

TILTS = (-0.12, -0.06, 0, 0.06, 0.12)
"""The changes of elevation that are tried. It is hard to judge where a house is seen square on."""

LENS_SPREAD, SHARED_SPREAD = 0.05, 0.05
"""Of the log of a photo's focal length about the others', and of the part of an angle's error that all cubes share."""

Guess = tuple[float, Camera, np.ndarray]
"""A cost, a camera, and each cube's cell."""

_AROUND = np.indices((3, 3, 3)).reshape(3, -1).T - 1


def clear_cubes(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The sightings of the cubes that show enough to be placed, and a weight for each."""
    clear = view.areas > 0.12
    return view.cubes.sightings[clear].astype(float), np.minimum(view.areas[clear], 1)


def locate(camera: Camera, sightings: np.ndarray) -> np.ndarray:
    """The cell that looks most like each sighting."""
    depths = math.sqrt(camera.K[0, 0] * camera.K[1, 1]) / np.exp(sightings[:, 2:3])
    near = np.floor(camera.position + camera.rays(sightings[:, :2]) * depths).astype(int)[:, None] + _AROUND
    near[..., 2] = near[..., 2].clip(0)
    errors = _errors(camera, near.reshape(-1, 3), sightings.repeat(len(_AROUND), 0))[:, :4] * (0.4, 0.4, 1, 1)
    return np.asarray(near[np.arange(len(near)), np.square(errors).sum(1).reshape(len(near), -1).argmin(1)])


def lone_cameras(views: list[View]) -> list[list[tuple[float, Camera]]]:
    """For each view, the cameras that put its cubes most nearly on a lattice, each with its extra cost.

    The photos probably share one lens, so each leans to the focal length that suits them all.
    """
    costs = np.array([[_start(view, focal, 0)[0] for focal in FOCALS] for view in views])
    shared = FOCALS[(costs.sum(0) + np.log(FOCALS) ** 2).argmin()]
    found = []
    for view, own in zip(views, FOCALS[costs.argmin(1)], strict=True):
        starts = [_start(view, focal, tilt) for focal in (shared / 1.1, shared, shared * 1.1, own) for tilt in TILTS]
        focal = shared * view.photo.camera.K[0, 0]
        polished = _distinct([_polish(*start[1:], *clear_cubes(view), focal) for start in _distinct(starts)[:4]])
        found.append([(cost - polished[0][0], camera) for cost, camera, _ in polished[:3] if cost < polished[0][0] + 4])
    return found


def _distinct(guesses: list[Guess]) -> list[Guess]:
    """The best guess for each way of putting the cubes into cells, best first."""
    kept: dict[bytes, Guess] = {}
    for guess in sorted(guesses, key=lambda guess: guess[0]):
        kept.setdefault((guess[2] - guess[2][0]).tobytes(), guess)
    return list(kept.values())


def _start(view: View, focal: float, tilt: float) -> Guess:
    (sightings, weights), K = clear_cubes(view), view.photo.camera.K.copy()
    K[:2, :2] *= focal
    camera, cells = _rough(K, sightings + tilt * np.eye(7)[4], weights)
    return _cost(_residuals(camera, cells, sightings, weights) / 3, cells), camera, cells


def _errors(camera: Camera, cells: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    errors = camera.sightings(cells + 0.5) - sightings
    errors[:, :2] /= np.exp(sightings[:, 2:3])
    errors[:, 5] = (errors[:, 5] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return np.asarray(errors / SPREAD)


def _residuals(camera: Camera, cells: np.ndarray, sightings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    errors = _errors(camera, cells, sightings)
    shared = weights @ errors[:, 4:] / weights.sum()
    errors[:, 4:] -= shared
    return np.append(errors * np.sqrt(weights)[:, None], shared * SPREAD[4:] / SHARED_SPREAD)


def _cost(residuals: np.ndarray, cells: np.ndarray) -> float:
    """A house seldom has an empty row, but a wrong camera often makes one."""
    empty_rows = sum(np.ptp(along) + 1 - len(set(along)) for along in cells.T[:2].tolist())
    return float(np.log1p(np.square(residuals / 2)).sum() + 0.7 * empty_rows)


def _rough(K: np.ndarray, sightings: np.ndarray, weights: np.ndarray) -> tuple[Camera, np.ndarray]:
    """The turn from the angles at which the cubes are seen, and then the place from their sizes and layers."""
    log_size, level, elevation, azimuth, lean = sightings[:, 2:].T
    rays = Camera(K, np.eye(3), np.zeros(3)).rays(sightings[:, :2])
    aside = np.arctan(rays[:, 0]) / np.cos(elevation).clip(0.3)
    azimuth -= (
        np.round((azimuth + aside - _circular_mean(azimuth + aside, weights, np.pi / 2)) / (np.pi / 2)) * np.pi / 2
    )
    ahead = np.column_stack([-np.sin(azimuth), np.cos(azimuth), -np.tan(elevation)])
    up = np.column_stack([np.sin(lean), -np.cos(lean), 0 * lean])
    frames = [np.vstack([forward, np.cross(forward, top)]) for forward, top in ((rays, up), (ahead, (0, 0, 1)))]
    seen, world = (frame / np.linalg.norm(frame, axis=1, keepdims=True) for frame in frames)
    R = Rotation.align_vectors(seen, world, np.tile(weights, 2))[0].as_matrix()

    centres = rays @ R * (K[0, 0] / np.exp(log_size))[:, None]
    position = [0.5 - _circular_mean(along, weights, 1) for along in centres.T[:2]]
    centres += [*position, np.average(level + 0.5 - centres[:, 2], weights=weights)]
    cells = np.floor(np.column_stack([centres[:, :2], level.clip(0) + 0.5])).astype(int)
    # With the cells known, the camera lies where their lines of sight meet.
    across = np.eye(3) - np.einsum("ni,nj->nij", *[seen[: len(rays)] @ R] * 2) * 0.98
    starts = cells + 0.5 - rays @ R * (K[0, 0] / np.exp(log_size))[:, None]
    eye = np.linalg.solve(np.einsum("n,nij->ij", weights, across), np.einsum("n,nij,nj->i", weights, across, starts))
    return Camera(K, R, -R @ eye), cells


def _circular_mean(values: np.ndarray, weights: np.ndarray, period: float) -> float:
    return float(np.angle(weights @ np.exp(2j * np.pi * values / period)) * period / (2 * np.pi))


def _polish(camera: Camera, cells: np.ndarray, sightings: np.ndarray, weights: np.ndarray, focal: float) -> Guess:
    start, middle = camera, cells.mean(0) + 0.5
    anchor = start.R @ middle + start.t

    def changed(change: np.ndarray) -> Camera:
        """Turned about the house, and moved back as the focal length grows, so that the seven numbers act apart."""
        R, K = Rotation.from_rotvec(change[:3]).as_matrix() @ start.R, start.K.copy()
        K[:2, :2] *= (zoom := math.exp(min(change[6], 3)))
        return Camera(K, R, (anchor + change[3:6]) * (1, 1, zoom) - R @ middle)

    def residuals(change: np.ndarray) -> np.ndarray:
        camera = changed(change)
        return np.append(_residuals(camera, cells, sightings, weights), math.log(camera.K[0, 0] / focal) / LENS_SPREAD)

    change = np.zeros(7)
    for _ in range(3):
        change = least_squares(residuals, change, loss="soft_l1", ftol=1e-2, x_scale="jac", max_nfev=10).x
        before, cells = cells, locate(changed(change), sightings)
        if (cells == before).all():
            break
    return _cost(residuals(change), cells), changed(change), cells
