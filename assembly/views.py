"""What the network sees in each photo of a house."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.special import softmax

from muntin.assembly.rig import RigCamera
from muntin.files.masks import to_square
from muntin.files.pictures import read_picture
from muntin.grammar.camera import Camera, intrinsics
from muntin.grammar.house import PARTS
from muntin.networks.cube_fields import votes
from muntin.networks.inference import as_pictures
from muntin.networks.segmenter import Segmenter
from muntin.networks.separate import Cubes, separate

WORKING_SIDE = 1600
"""A photo is first shrunk to this, which leaves enough to enlarge a house that fills a sixth of it."""

SMALL, USUAL = 0.1, 0.125
"""Where a cube's edge is less than this share of the picture, the network looks again, with cubes of the usual size."""


@dataclass(frozen=True)
class Photo:
    """A photo without lens distortion, and its camera. If that is not `calibrated`, only its centre is right."""

    name: str
    picture: Image.Image
    camera: Camera
    calibrated: bool


@dataclass(frozen=True)
class View:
    """The part of a photo that the network saw, and for each of its pixels what the network said.

    Attributes:
        photo: That part, with its camera.
        foreground: The probability of a cube.
        parts: (h, w, 3) probabilities of the `PARTS`.
        votes: The first four numbers of a sighting.
        cubes: The separate cubes.
    """

    photo: Photo
    foreground: np.ndarray
    parts: np.ndarray
    votes: np.ndarray
    cubes: Cubes

    @property
    def areas(self) -> np.ndarray:
        """How much shows of each cube, in faces."""
        return np.asarray(self.cubes.pixels * np.exp(-2 * self.cubes.sightings[:, 2]))

    @property
    def cube_pixels(self) -> float:
        """A typical cube's edge in pixels."""
        return float(np.exp(np.average(self.cubes.sightings[:, 2], weights=self.cubes.pixels)))

    @property
    def shows_cubes(self) -> bool:
        return bool((self.areas > 0.5).any())


def read_photo(path: Path, rig: RigCamera | None, cube_size: float) -> Photo:
    picture = read_picture(path, WORKING_SIDE // 2)
    size = picture.info["size"]
    if rig:
        rig.check_size(size, path)
    camera = rig.in_cubes(cube_size) if rig else Camera(intrinsics(max(size), *size), np.eye(3), np.zeros(3))
    photo = Photo(path.name, picture, camera.cropped(0, 0, picture.width / size[0]), bool(rig))
    if max(picture.size) > WORKING_SIDE:
        photo = _cut(photo, (0, 0, *picture.size), WORKING_SIDE)
    if rig and rig.distortion:
        K, shape = photo.camera.K, photo.picture.size
        x, y = cv2.initUndistortRectifyMap(K, np.array(rig.distortion), np.eye(3), K, shape, cv2.CV_32FC1)
        straight = cv2.remap(np.asarray(photo.picture), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        photo = Photo(photo.name, Image.fromarray(straight), photo.camera, True)
    return photo


def look_at(photos: list[Photo], network: Segmenter) -> list[View]:
    """A view of each photo: all of it, or the house alone where that is small."""
    views = _look([_cut(photo, (0, 0, *photo.picture.size), network.side) for photo in photos], network)
    for place, (photo, view) in enumerate(zip(photos, views, strict=True)):
        if box := _closer(view, photo.picture.size):
            (views[place],) = _look([_cut(photo, box, network.side)], network)
    return views


def _closer(view: View, size: tuple[int, int]) -> tuple[float, float, float, float] | None:
    """A region around the cubes in which they have about the size that the network knows best."""
    side = max(view.photo.picture.size)
    if not len(view.areas) or view.cube_pixels >= SMALL * side:
        return None
    y, x = np.nonzero(np.isin(view.cubes.numbers, np.flatnonzero(view.areas >= min(0.3, view.areas.max())) + 1))
    low, high = np.array([x.min(), y.min()]), np.array([x.max(), y.max()]) + 1
    reach = max((high - low).max() + 2.5 * view.cube_pixels, view.cube_pixels / USUAL)
    if reach > 0.9 * side:
        return None
    extent = np.minimum(reach * max(size) / side, size)
    left, top = np.clip((low + high) / 2 * max(size) / side - extent / 2, 0, size - extent)
    return left, top, min(left + extent[0], size[0]), min(top + extent[1], size[1])


def _cut(photo: Photo, box: tuple[float, float, float, float], side: int) -> Photo:
    """A region with its longer side scaled to `side`. The other loses under a pixel, so that both scale alike."""
    left, top, right, bottom = box
    zoom = side / max(right - left, bottom - top)
    width, height = (max(int(length * zoom + 1e-6), 1) for length in (right - left, bottom - top))
    box = (left, top, min(left + width / zoom, right), min(top + height / zoom, bottom))
    picture = photo.picture.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=3)
    picture.info = {}
    return Photo(photo.name, picture, photo.camera.cropped(left, top, zoom), photo.calibrated)


def _look(photos: list[Photo], network: Segmenter) -> list[View]:
    names, views = [name.lower() for name in network.classes], []
    squares = np.stack([to_square(photo.picture, network.side, False) for photo in photos])
    with torch.inference_mode():
        outputs = torch.cat([network.logits(some) for some in as_pictures(squares, network).split(4)])
    for photo, output in zip(photos, outputs, strict=True):
        logits, fields = network.content(output, photo.picture.size)
        foreground, parts = network.foreground(logits), softmax(logits[[names.index(part) for part in PARTS]], 0)
        cubes = separate(fields, foreground > 0.5)
        views.append(View(photo, foreground, parts.transpose(1, 2, 0), votes(fields)[..., :4], cubes))
    return views
