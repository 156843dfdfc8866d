"""A drawing surface in metres, with the paints and textures that the window renderer uses."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from random import Random

import cv2
import numpy as np

from muntin.files.pictures import Box

Colour = tuple[float, float, float]
Points = Sequence[tuple[float, float]]

_SUBPIXEL_BITS = 4


def hsv(hue: float, saturation: float, value: float) -> Colour:
    """RGB from 0 to 255."""
    return colorsys.hsv_to_rgb(hue % 1, saturation, value * 255)


def shade(colour: Colour, gain: float) -> Colour:
    return min(colour[0] * gain, 255), min(colour[1] * gain, 255), min(colour[2] * gain, 255)


def mix(a: Colour, b: Colour, share: float) -> Colour:
    """`a`, moved toward `b` by `share`."""
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share


def grow(box: Box, by: float) -> Box:
    return box[0] - by, box[1] - by, box[2] + by, box[3] + by


def outline(box: Box, rise: float) -> Points:
    """A rectangle whose top `rise` is half an ellipse."""
    x0, y0, x1, y1 = box
    if not rise:
        return [(x0, y1), (x0, y0), (x1, y0), (x1, y1)]
    angles = (math.pi * i / 14 for i in range(15))
    arc = [((x0 + x1 - (x1 - x0) * math.cos(a)) / 2, y0 + rise * (1 - math.sin(a))) for a in angles]
    return [(x0, y1), *arc, (x1, y1)]


@cache
def _noise_sheet() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((512, 512)).astype(np.float32)


def noise(rng: Random, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Smooth noise of about unit spread, with (across, down) cells, at (width, height) pixels."""
    x, y = rng.randrange(512 - cells[0]), rng.randrange(512 - cells[1])
    return cv2.resize(_noise_sheet()[y : y + cells[1], x : x + cells[0]], size, interpolation=cv2.INTER_LINEAR)


def relight(pixels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """RGB bytes times a (height, width) map."""
    return cv2.multiply(pixels, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)


class Canvas:
    """A square of RGB bytes that shows `view`, a rectangle in metres with y pointing down."""

    def __init__(self, side: int, view: Box, colour: Colour) -> None:
        self.side, self.view = side, view
        self.scale = (side / (view[2] - view[0]), side / (view[3] - view[1]))
        self.pixels: np.ndarray = np.empty((side, side, 3), np.uint8)
        cv2.rectangle(self.pixels, (0, 0), (side, side), colour, -1)

    def region(self, box: Box) -> np.ndarray:
        """The pixels inside `box`, as a view; at least one wide and high unless it lies outside."""
        (sx, sy), (left, top) = self.scale, self.view[:2]
        x0, y0 = round((box[0] - left) * sx), round((box[1] - top) * sy)
        x1, y1 = max(round((box[2] - left) * sx), x0 + 1), max(round((box[3] - top) * sy), y0 + 1)
        return self.pixels[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]

    def rectangle(self, box: Box, colour: Colour) -> None:
        if (area := self.region(box)).size:
            cv2.rectangle(area, (0, 0), (self.side, self.side), colour, -1)

    def tint(self, box: Box, colour: Colour, opacity: float) -> None:
        if (area := self.region(box)).size:
            matrix = np.zeros((3, 4), np.float32)
            matrix.flat[::5], matrix[:, 3] = 1 - opacity, shade(colour, opacity)
            area[:] = cv2.transform(area, matrix)

    def dim(self, box: Box, gain: float) -> None:
        if (area := self.region(box)).size:
            area[:] = cv2.convertScaleAbs(area, alpha=gain)

    def mottle(self, box: Box, rng: Random, cells: tuple[int, int], strength: float) -> None:
        """Vary the brightness inside `box` smoothly: stains, folds or leaves, depending on `cells`."""
        if (area := self.region(box)).size:
            area[:] = relight(area, 1 + strength * noise(rng, cells, (area.shape[1], area.shape[0])))

    def polygon(self, points: Points, colour: Colour) -> None:
        cv2.fillPoly(self.pixels, [self._fixed(points)], colour, cv2.LINE_8, _SUBPIXEL_BITS)

    def line(self, points: Points, colour: Colour, pixels: int = 1) -> None:
        cv2.polylines(self.pixels, [self._fixed(points)], False, colour, pixels, cv2.LINE_8, _SUBPIXEL_BITS)

    def show(self, other: Canvas, through: Sequence[Points]) -> None:
        """Copy `other` inside the polygons."""
        mask = np.zeros((self.side, self.side), np.uint8)
        cv2.fillPoly(mask, [self._fixed(points) for points in through], 1, cv2.LINE_8, _SUBPIXEL_BITS)
        cv2.copyTo(other.pixels, mask, self.pixels)

    def _fixed(self, points: Points) -> np.ndarray:
        (sx, sy), (left, top), one = self.scale, self.view[:2], 1 << _SUBPIXEL_BITS
        return np.array([(((x - left) * sx - 0.5) * one, ((y - top) * sy - 0.5) * one) for x, y in points], np.int32)
