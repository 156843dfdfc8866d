"""A photo as a wall: straightened, given a scale, and made a model of one textured rectangle."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from muntin.facade.model import WHITE, Building, Material, Model, Part, Role, polygon
from muntin.facade.place import Place
from muntin.facade.textures import Texture, TextureFiles
from muntin.facade.walls import Piece, Wall
from muntin.files.errors import require

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
TEXTURE = 4096
"""The longest side of a wall's texture, in pixels, which every viewer can hold."""

WINDOW_SHARE = 0.55
"""A window's usual share of its storey's height."""


def straightened(picture: Image.Image, corners: np.ndarray, aspect: float | None, path: Path) -> Image.Image:
    """The rectangle with these (4, 2) corners, in any order, seen straight on. `aspect` is width over height."""
    size = np.array(picture.size)
    near = ((corners > -size) & (corners < 2 * size)).all()
    require(near, f"{path}: --corners lie far outside its {picture.width}×{picture.height} pixels")
    require(np.ptp(corners, axis=0).min() >= 8, f"{path}: --corners are in pixels, and these enclose next to none")
    spokes = corners - corners.mean(0)
    corners = corners[np.arctan2(spokes[:, 1], spokes[:, 0]).argsort()]
    sides = np.roll(corners, -1, 0) - corners
    turns = sides[:, 0] * np.roll(sides[:, 1], -1) - sides[:, 1] * np.roll(sides[:, 0], -1)
    require((turns > 64).all(), f"{path}: --corners are not those of a wall: three are in line, or one lies inside")
    # The top-left corner is where the two most upright sides are the left and the right.
    upright = np.abs(sides[:, 1]) / np.linalg.norm(sides, axis=1)
    first = int(upright[::2].sum() > upright[1::2].sum())
    corners = np.roll(corners, -first - 2 * (sides[first, 0] < 0), 0)
    from_square = cv2.getPerspectiveTransform(SQUARE.astype(np.float32), corners.astype(np.float32))
    aspect = aspect or _aspect(from_square, size)
    height = np.linalg.norm(corners[[3, 2]] - corners[:2], axis=1).max()
    height = min(height, (2 * size.prod() / aspect) ** 0.5)
    shape = max(round(height * aspect), 1), max(round(height), 1)
    to_photo = from_square @ np.diag([1 / shape[0], 1 / shape[1], 1])
    return picture.transform(
        shape, Image.Transform.PERSPECTIVE, (to_photo / to_photo[2, 2]).ravel()[:8].tolist(), Image.Resampling.BICUBIC
    )


def _aspect(from_square: np.ndarray, size: np.ndarray) -> float:
    """The wall's sides are at right angles, which gives the focal length unless a pair of them is parallel."""
    across, down = (from_square[:, :2] - np.r_[size / 2, 0][:, None] * from_square[2, :2]).T
    focals = np.linalg.norm(size) * np.geomspace(0.3, 3, 200)
    first, second = (np.c_[np.outer(1 / focals, side[:2]), np.full(len(focals), side[2])] for side in (across, down))
    lengths = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    skew = (first * second).sum(1) / lengths[0] / lengths[1]
    usual = np.log(focals / np.linalg.norm(size) / 0.7)  # A phone's lens.
    best = np.argmin((skew / 0.01) ** 2 + (usual / 0.5) ** 2)
    return float(lengths[0][best] / lengths[1][best])


def storey_pixels(boxes: np.ndarray, picture_height: int) -> float:
    """A storey's height in pixels: the usual step from a window to the one above, or else a guess from their size."""
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(1) > 0.99][:2000]
    if not len(boxes):
        return picture_height / 3
    heights = boxes[:, 3] - boxes[:, 1]
    boxes, usual = boxes[heights > 0.6 * np.median(heights)], float(np.median(heights))
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    rise = y[:, None] - y
    above = (np.abs(x[:, None] - x) < (boxes[:, 2] - boxes[:, 0]) / 2) & (rise > 1.15 * usual) & (rise < 4 * usual)
    steps = np.where(above, rise, np.inf).min(1)
    return float(np.median(steps[above.any(1)])) if above.any() else usual / WINDOW_SHARE


def as_texture(picture: Image.Image) -> Texture:
    """The pixels alone, without the photo's place, date or camera."""
    small = picture.resize(
        np.maximum(np.array(picture.size) * TEXTURE // max(TEXTURE, *picture.size), 1).tolist(), reducing_gap=2
    )
    small.info = {}
    small.save(packed := io.BytesIO(), "JPEG", quality=92)
    return Texture(packed.getvalue())


def photo_model(path: Path, name: str, texture: Texture, size: tuple[float, float]) -> Model:
    """A wall of this width and height that stands on the x axis and faces -y."""
    ring = np.insert(SQUARE * size, 1, 0, axis=1)
    surface = polygon([ring], [SQUARE], Material(WHITE, texture, "wall"), role=Role("WallSurface"))
    return Model(
        path, "photo", Place(), lambda: iter([Building([Part(name, surfaces=[surface])])]), TextureFiles(path.parent)
    )


def only_wall(model: Model) -> tuple[Building, Wall]:
    building = next(model.buildings())
    (part,) = building.parts
    return building, Wall(part, [Piece(part.surfaces[0], np.arange(2))])
