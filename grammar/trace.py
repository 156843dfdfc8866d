"""The inner loops of the cube renderer, compiled by Numba. Lengths are in cubes.

A cube is a row of x, y, z, half its edge, and the cosine and sine of its turn about z. Its faces are numbered
2 × axis + 1 for the far end of an axis, and 2 × axis for the near one.
"""

import math

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

NODES = 6
"""Soft light is worked out at this many points along each edge of a face."""


@compiled
def rasterise(
    cubes: np.ndarray, boxes: np.ndarray, eye: np.ndarray, to_ray: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the centre of each pixel: the nearest cube, counted from 1, its face, and the depth.

    `boxes` are the pixels that each cube may cover, and `to_ray` takes (x, y, 1) to a pixel's line of sight.
    """
    which, faces = np.zeros((height, width), np.int16), np.zeros((height, width), np.uint8)
    depths = np.full((height, width), 1e9, np.float32)
    for n in range(len(cubes)):
        cx, cy, cz, half, c, s = cubes[n]
        ox, oy, oz = c * (eye[0] - cx) + s * (eye[1] - cy), c * (eye[1] - cy) - s * (eye[0] - cx), eye[2] - cz
        a, b, up = c * to_ray[0] + s * to_ray[1], c * to_ray[1] - s * to_ray[0], to_ray[2]
        for y in range(max(boxes[n, 1], 0), min(boxes[n, 3], height)):
            for x in range(max(boxes[n, 0], 0), min(boxes[n, 2], width)):
                ix = 1 / (a[0] * x + a[1] * y + a[2] + 1e-12)
                iy = 1 / (b[0] * x + b[1] * y + b[2] + 1e-12)
                iz = 1 / (up[0] * x + up[1] * y + up[2] + 1e-12)
                tx, ty, tz = -ox * ix - half * abs(ix), -oy * iy - half * abs(iy), -oz * iz - half * abs(iz)
                near = max(tx, ty, tz)
                far = min(tx + 2 * half * abs(ix), ty + 2 * half * abs(iy), tz + 2 * half * abs(iz))
                if 0 < near < far and near < depths[y, x]:
                    which[y, x], depths[y, x] = n + 1, near
                    faces[y, x] = int(ix < 0) if near == tx else 2 + int(iy < 0) if near == ty else 4 + int(iz < 0)
    return which, faces, depths


@compiled
def _blocked(heights: np.ndarray, x: float, y: float, z: float, dx: float, dy: float, dz: float) -> bool:
    """Whether a ray meets a column of cubes before it leaves the house or reaches the table."""
    ix, iy = 1 / (dx + 1e-12), 1 / (dy + 1e-12)
    x0, x1, y0, y1 = -x * ix, (heights.shape[0] - x) * ix, -y * iy, (heights.shape[1] - y) * iy
    t, end = max(0.0, min(x0, x1), min(y0, y1)), min(max(x0, x1), max(y0, y1))
    if dz < 0:
        end = min(end, -z / dz)
    if t >= end:
        return False
    i, j = int(x + (t + 1e-6) * dx), int(y + (t + 1e-6) * dy)
    next_x, next_y = (i + (dx > 0) - x) * ix, (j + (dy > 0) - y) * iy
    while t < end and 0 <= i < heights.shape[0] and 0 <= j < heights.shape[1]:
        leave = min(next_x, next_y, end)
        if z + dz * (t if dz > 0 else leave) < heights[i, j] - 1e-4:
            return True
        t = leave
        if next_x < next_y:
            i, next_x = i + (1 if dx > 0 else -1), next_x + abs(ix)
        else:
            j, next_y = j + (1 if dy > 0 else -1), next_y + abs(iy)
    return False


@compiled
def gather(heights: np.ndarray, points: np.ndarray, faces: np.ndarray, lights: np.ndarray) -> np.ndarray:
    """For points on surfaces that face like `faces`: the RGB light that reaches each, and how open it lies (0 to 1).

    A light is a direction, a colour, and its weight in the openness.
    """
    found = np.zeros((len(points), 4), np.float32)
    for n in range(len(points)):
        axis, sign, whole = faces[n] // 2, faces[n] % 2 * 2 - 1, 1e-9
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for m in range(len(lights)):
            facing = sign * lights[m, axis]
            if facing > 0:
                whole += facing * lights[m, 6]
                if not _blocked(heights, x, y, z, lights[m, 0], lights[m, 1], lights[m, 2]):
                    for channel in range(4):
                        found[n, channel] += facing * lights[m, 3 + channel]
        found[n, 3] /= whole
    return found


@compiled
def _noise(table: np.ndarray, u: float, v: float) -> float:
    i, j = math.floor(u), math.floor(v)
    u, v = u - i, v - j
    low = table[i & 63, j & 63] * (1 - v) + table[i & 63, (j + 1) & 63] * v
    high = table[(i + 1) & 63, j & 63] * (1 - v) + table[(i + 1) & 63, (j + 1) & 63] * v
    return float(low + (high - low) * u)


@compiled
def _grain(woods: np.ndarray, n: int, table: np.ndarray, x: float, y: float, z: float) -> float:
    """How dark the wood is at a point of cube `n`: growth rings around a pith that runs nearly along one axis."""
    along, a, b = (x, y, z) if woods[n, 0] == 0 else (y, z, x) if woods[n, 0] == 1 else (z, x, y)
    a, b, seed = a + woods[n, 1] + woods[n, 3] * along, b + woods[n, 2] + woods[n, 4] * along, 7.3 * n
    radius = math.sqrt(a * a + b * b) + woods[n, 6] * _noise(table, 2.5 * a + seed + 0.8 * along, 2.5 * b - 0.6 * along)
    phase = radius * woods[n, 5] + 0.5 * _noise(table, radius * woods[n, 5] * 0.5, seed)
    phase -= math.floor(phase)
    late = phase * phase * min(1.0, (1 - phase) * 5) * 1.6
    fibres = _noise(table, 45 * a + 2 * along, 45 * b + seed) + _noise(table, 5 * b + along + seed, 5 * a)
    return float(woods[n, 7] * (late - 0.35) + woods[n, 8] * fibres)


@compiled
def shade(
    picture: np.ndarray,
    seen: tuple[np.ndarray, np.ndarray, np.ndarray],
    cubes: np.ndarray,
    woods: np.ndarray,
    table: np.ndarray,
    soft_light: np.ndarray,
    rims: np.ndarray,
    heights: np.ndarray,
    eye: np.ndarray,
    to_ray: np.ndarray,
    lamp: np.ndarray,
    bevel: float,
) -> None:
    """Paint the cubes over `picture`, which has half the resolution of `seen`, the result of `rasterise`.

    Args:
        picture: (h, w, 3) linear RGB.
        seen: Cubes, faces and depths.
        cubes: Their poses.
        woods: For each, the nine numbers of `_grain`, an RGB colour, how much the grain darkens each channel, and
            how much darker the end grain is.
        table: 64×64 random values.
        soft_light: (cubes, 6, NODES, NODES, 3).
        rims: (cubes, 6, 4) changes of brightness towards each face's edges.
        heights: The columns that cast shadows.
        eye: The camera's position.
        to_ray: As for `rasterise`.
        lamp: The direction and colour of a light that casts sharp shadows.
        bevel: The width of the rounded edges.
    """
    which, faces, depths = seen
    behind = picture.copy()
    for y in range(which.shape[0]):
        for x in range(which.shape[1]):
            n = which[y, x] - 1
            if n < 0:
                continue
            face, t = faces[y, x], depths[y, x]
            wx = eye[0] + t * (to_ray[0, 0] * x + to_ray[0, 1] * y + to_ray[0, 2])
            wy = eye[1] + t * (to_ray[1, 0] * x + to_ray[1, 1] * y + to_ray[1, 2])
            wz = eye[2] + t * (to_ray[2, 0] * x + to_ray[2, 1] * y + to_ray[2, 2])
            scale, c, s = 0.5 / cubes[n, 3], cubes[n, 4], cubes[n, 5]
            dx, dy, pz = (wx - cubes[n, 0]) * scale, (wy - cubes[n, 1]) * scale, (wz - cubes[n, 2]) * scale
            px, py, axis, sign = c * dx + s * dy, c * dy - s * dx, face // 2, face % 2 * 2 - 1
            u, v = (py, pz) if axis == 0 else (pz, px) if axis == 1 else (px, py)
            rim = 1 + rims[n, face, int(u > 0)] * max(0.0, 1 - (0.5 - abs(u)) / bevel)
            rim *= 1 + rims[n, face, 2 + int(v > 0)] * max(0.0, 1 - (0.5 - abs(v)) / bevel)
            dark = _grain(woods, n, table, px, py, pz) + woods[n, 15] * (axis == woods[n, 0])
            direct = max(0.0, sign * lamp[axis]) if lamp[3] else 0.0
            if direct:
                # Shadows fall from the exact lattice, so the ray starts just outside this cube's cell.
                sx = math.floor(cubes[n, 0]) + 0.5 + px * (1.02 if axis == 0 else 0.98)
                sy = math.floor(cubes[n, 1]) + 0.5 + py * (1.02 if axis == 1 else 0.98)
                sz = math.floor(cubes[n, 2]) + 0.5 + pz * (1.02 if axis == 2 else 0.98)
                direct *= not _blocked(heights, sx, sy, sz, lamp[0], lamp[1], lamp[2])
            u, v = min(max(u + 0.5, 0.0), 0.999) * (NODES - 1), min(max(v + 0.5, 0.0), 0.999) * (NODES - 1)
            i, j = int(u), int(v)
            u, v = u - i, v - j
            for k in range(3):
                low = soft_light[n, face, i, j, k] * (1 - v) + soft_light[n, face, i, j + 1, k] * v
                high = soft_light[n, face, i + 1, j, k] * (1 - v) + soft_light[n, face, i + 1, j + 1, k] * v
                colour = woods[n, 9 + k] * max(0.1, 1 - dark * woods[n, 12 + k])
                lit = colour * rim * (low + (high - low) * u + direct * lamp[3 + k])
                picture[y // 2, x // 2, k] += (lit - behind[y // 2, x // 2, k]) / 4
