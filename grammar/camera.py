"""A pinhole camera that looks at cubes."""

import math
from dataclasses import dataclass

import numpy as np

SIGHTING = ("x", "y", "log_size", "level", "elevation", "azimuth", "lean")
"""How one cube looks in a picture: the pixel of its centre, the log of its edge in pixels, its layer, the angles at
which the line of sight meets it, and how far its upright edges lean to the right. Angles are in radians."""


@dataclass(frozen=True)
class Camera:
    """OpenCV's convention: x_cam = R·x + t, with pixel centres at whole numbers. Lengths are in cubes."""

    K: np.ndarray
    R: np.ndarray
    t: np.ndarray

    @classmethod
    def aimed(cls, position: np.ndarray, azimuth: float, elevation: float, roll: float, K: np.ndarray) -> Camera:
        """At azimuth 0 it looks along +y, and a larger one is further round anticlockwise, seen from above."""
        forward = -direction(azimuth, elevation)
        right = np.array([math.cos(azimuth), math.sin(azimuth), 0])
        down = np.array([math.sin(elevation) * right[1], -math.sin(elevation) * right[0], -math.cos(elevation)])
        c, s = math.cos(roll), math.sin(roll)
        R = np.array([c * right + s * down, c * down - s * right, forward])
        return cls(K, R, -R @ position)

    @property
    def position(self) -> np.ndarray:
        return np.asarray(-self.R.T @ self.t)

    @property
    def azimuth(self) -> float:
        return math.atan2(-self.R[2, 0], self.R[2, 1])

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 2) pixels of points, and their depths."""
        seen = (points @ self.R.T + self.t) @ self.K.T
        depths = np.maximum(seen[..., 2], 1e-3)
        return seen[..., :2] / depths[..., None], depths

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The step that each pixel's line of sight takes for one unit of depth."""
        return np.asarray(np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(self.K).T @ self.R)

    def sightings(self, centres: np.ndarray) -> np.ndarray:
        """A row of `SIGHTING` for the cube around each of these points."""
        pixels, depths = self.project(centres)
        up = self.project(centres + np.array([0, 0, 1e-3]))[0] - pixels
        x, y, z = (self.position - centres).T
        size = math.sqrt(self.K[0, 0] * self.K[1, 1]) / depths
        angles = np.arctan2(z, np.hypot(x, y)), np.arctan2(x, -y), np.arctan2(up[:, 0], -up[:, 1])
        return np.column_stack([pixels, np.log(size), centres[:, 2] - 0.5, *angles])

    def cropped(self, left: float, top: float, zoom: float) -> Camera:
        """The camera of a picture that is cut at these edges and then enlarged."""
        move = np.array([[zoom, 0, (0.5 - left) * zoom - 0.5], [0, zoom, (0.5 - top) * zoom - 0.5], [0, 0, 1]])
        return Camera(move @ self.K, self.R, self.t)

    def moved(self, turn: np.ndarray, shift: np.ndarray) -> Camera:
        """The same camera in a frame where each point x is called turn·x + shift."""
        return Camera(self.K, self.R @ turn.T, self.t - self.R @ turn.T @ shift)


def direction(azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector from a house towards something at these angles."""
    level = math.cos(elevation)
    return np.array([math.sin(azimuth) * level, -math.cos(azimuth) * level, math.sin(elevation)])


def intrinsics(focal: float, width: int, height: int) -> np.ndarray:
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def framing(cells: np.ndarray, azimuth: float, elevation: float, side: int, focal: float = 1.2) -> Camera:
    """A camera whose square picture just holds these cells. `focal` is in picture sides."""
    low, high = cells.min(0), cells.max(0) + 1
    distance = np.linalg.norm(high - low) / 2 * math.hypot(1, 2 * focal)
    position = (low + high) / 2 + distance * direction(azimuth, elevation)
    return Camera.aimed(position, azimuth, elevation, 0, intrinsics(focal * side, side, side))
