"""One photo's camera from the cubes in it, up to whole steps and quarter turns of the lattice."""

import math

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from muntin.assembly.views import View
from muntin.grammar.camera import Camera

SPREAD = np.array([0.03, 0.03, 0.015, 0.15, 0.03, 0.03, 0.03])
"""How far the network's sightings stray. The centre's is in cubes."""

FOCALS = np.geomspace(0.55, 6, 36)
"""The focal lengths that are tried, in longer sides of the photo."""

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


def estimate_camera(view: View) -> Camera:
    """Try each focal length, and polish the cameras that put the cubes most nearly on a lattice."""
    sightings, weights = clear_cubes(view)
    guess, tried = view.photo.camera.K, {}
    for focal in FOCALS * guess[0, 0]:
        camera, cells = _rough(
            np.array([[focal, 0, guess[0, 2]], [0, focal, guess[1, 2]], [0, 0, 1]]), sightings, weights
        )
        tried[_cost(_residuals(camera, cells, sightings, weights, guess) / 3)] = camera, cells
    # Many focal lengths give the same cells, and would end the same.
    distinct = {(cells - cells[0]).tobytes(): cost for cost, (_, cells) in sorted(tried.items(), reverse=True)}
    polished = [_polish(*tried[cost], sightings, weights, guess) for cost in sorted(distinct.values())[:3]]
    return min(polished, key=lambda found: found[0])[1]


def _errors(camera: Camera, cells: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    errors = camera.sightings(cells + 0.5) - sightings
    errors[:, :2] /= np.exp(sightings[:, 2:3])
    errors[:, 5] = (errors[:, 5] + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return np.asarray(errors / SPREAD)


def _residuals(
    camera: Camera, cells: np.ndarray, sightings: np.ndarray, weights: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    errors = _errors(camera, cells, sightings) * np.sqrt(weights)[:, None]
    errors[:, 4:] /= weights.sum() ** 0.25  # The angles of one picture's cubes stray together.
    return np.append(errors, math.log(camera.K[0, 0] / guess[0, 0]) / 0.5)


def _cost(residuals: np.ndarray) -> float:
    return float(np.log1p(np.square(residuals / 2)).sum())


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


def _polish(
    camera: Camera, cells: np.ndarray, sightings: np.ndarray, weights: np.ndarray, guess: np.ndarray
) -> tuple[float, Camera]:
    start, middle = camera, cells.mean(0) + 0.5
    anchor = start.R @ middle + start.t

    def changed(change: np.ndarray) -> Camera:
        """Turned about the house, and moved back as the focal length grows, so that the seven numbers act apart."""
        R, K = Rotation.from_rotvec(change[:3]).as_matrix() @ start.R, start.K.copy()
        K[:2, :2] *= (zoom := math.exp(min(change[6], 3)))
        return Camera(K, R, (anchor + change[3:6]) * (1, 1, zoom) - R @ middle)

    def residuals(change: np.ndarray) -> np.ndarray:
        return _residuals(changed(change), cells, sightings, weights, guess)

    change = np.zeros(7)
    for _ in range(3):
        change = least_squares(residuals, change, loss="soft_l1", ftol=1e-2, x_scale="jac", max_nfev=10).x
        before, cells = cells, locate(changed(change), sightings)
        if (cells == before).all():
            break
    return _cost(residuals(change)), changed(change)
