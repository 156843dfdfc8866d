"""What stands before a window in a street, as see-through layers that fit on any window's tile."""

import math
from itertools import pairwise
from random import Random

import cv2
import numpy as np

from muntin.files.pictures import Box
from muntin.grammar.canvas import Canvas, Colour, Points, hsv, shade
from muntin.grammar.render_window import MARGIN, TILE

WIDTH, HEIGHT = 1.2, 2.1
"""The opening that a layer is drawn for, in metres."""

VIEW = (-MARGIN * WIDTH, -MARGIN * HEIGHT, (1 + MARGIN) * WIDTH, (1 + MARGIN) * HEIGHT)


class _Layer:
    """A canvas that remembers where it was painted."""

    def __init__(self) -> None:
        self.paint, self.mask = (Canvas(4 * TILE, VIEW, (0, 0, 0)) for _ in range(2))

    def line(self, points: Points, colour: Colour, pixels: int) -> None:
        self.paint.line(points, colour, pixels)
        self.mask.line(points, (255, 255, 255), pixels)

    def polygon(self, points: Points, colour: Colour) -> None:
        self.paint.polygon(points, colour)
        self.mask.polygon(points, (255, 255, 255))

    def rectangle(self, box: Box, colour: Colour) -> None:
        self.polygon([(box[0], box[1]), (box[2], box[1]), (box[2], box[3]), (box[0], box[3])], colour)

    def finish(self, rng: Random) -> np.ndarray:
        """(TILE, TILE, 4) bytes: the colour times the opacity, then the opacity."""
        layers = np.dstack([self.paint.pixels, self.mask.pixels[..., 0]])
        small = cv2.resize(layers, (TILE, TILE), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small, (5, 5), rng.uniform(0.4, 1.1))


def render_obstacles(rng: Random) -> np.ndarray:
    """A railing, guard bars, plants, a valance, a pole or a tree, behind which a window can still be read."""
    layer = _Layer()
    draws = ((_valance, 0.1), (_railing, 0.66), (_plants, 0.16), (_pole, 0.06), (_tree, 0.1))
    for draw in [draw for draw, chance in draws if rng.random() < chance] or [_guard_bars]:
        draw(layer, rng)
    return layer.finish(rng)


def render_shutters(rng: Random) -> np.ndarray:
    """Closed shutters, a roller shutter or boards, which leave nothing of a window to read."""
    layer, u = _Layer(), rng.uniform
    pale = hsv(u(0.05, 0.6), u(0, 0.15), u(0.5, 0.95))
    colour = (
        pale if rng.random() < 0.5 else hsv(rng.choice((0.07, 0.35, 0.58)) + u(-0.05, 0.05), u(0.1, 0.85), u(0.1, 0.75))
    )
    reach, leaves = u(-0.12, 0.08), rng.choices((1, 2, 4, 6), (35, 45, 14, 6))[0]
    bottom = HEIGHT * (u(0.85, 1) if leaves == 1 and rng.random() < 0.3 else 1)
    layer.rectangle((-reach, -reach / 2, WIDTH + reach, bottom), colour)
    pitch, louvres, stile = u(0.04, 0.09), shade(colour, u(0.1, 0.98)), u(0.03, 0.13) * 2 / max(leaves, 2)
    thick = rng.randint(2, 5)
    rails = [0, *([] if leaves == 1 else sorted(u(0.25, 0.75) * HEIGHT for _ in range(rng.randrange(3)))), bottom]
    for x0, x1 in pairwise(np.linspace(-reach, WIDTH + reach, leaves + 1).tolist()):
        for top, end in pairwise(rails):
            for y in np.arange(top + 0.06, end - 0.05, pitch).tolist():
                layer.line([(x0 + stile, y), (x1 - stile, y)], louvres, thick)
        layer.line([(x0, 0), (x0, bottom)], shade(colour, u(0.4, 0.9)), rng.randint(1, 3))
    layer.paint.mottle(VIEW, rng, (4, 5), u(0, 0.12))
    layer.paint.dim((-reach, -reach, WIDTH + reach, u(0.02, 0.3)), u(0.5, 1))
    if rng.random() < 0.3:
        _railing(layer, rng)
    return layer.finish(rng)


def _iron(rng: Random) -> Colour:
    return hsv(
        rng.random(), rng.uniform(0, 0.3), rng.uniform(0.02, 0.3) if rng.random() < 0.88 else rng.uniform(0.4, 0.9)
    )


def _railing(layer: _Layer, rng: Random) -> None:
    """Wrought iron or stone, in the reveal or on a balcony, whose slab hides the window's foot from below."""
    u, balcony, stone = rng.uniform, rng.random() < 0.45, rng.random() < 0.07
    top = HEIGHT * (u(0.42, 0.72) if balcony else u(0.58, 0.88))
    bottom = HEIGHT * (u(0.86, 1.08) if balcony else u(0.96, 1.02))
    left, right = (-u(0, 0.5), WIDTH + u(0, 0.5)) if balcony else (u(-0.05, 0.03), WIDTH + u(-0.03, 0.05))
    masonry = hsv(u(0.07, 0.15), u(0, 0.25), u(0.35, 0.9))
    colour, thick = (masonry, rng.randint(9, 14)) if stone else (_iron(rng), rng.randint(1, 4))
    rails = [top, *(top + u(0.05, 0.2) for _ in range(rng.randrange(2))), bottom - u(0, 0.15), bottom]
    for y in rails:
        layer.line([(left, y), (right, y)], colour, thick + rng.randint(0, 4))
    pattern = "bars" if stone else rng.choices(("bars", "lattice", "scrolls", "both"), (22, 10, 48, 20))[0]
    if pattern != "scrolls":
        pitch = u(0.07, 0.15) * (1 + stone)
        for x in np.arange(left, right, pitch).tolist():
            for lean in (-pitch, pitch) if pattern == "lattice" else (0,):
                layer.line([(x - lean, top), (x + lean, bottom)], colour, thick)
    if pattern in ("scrolls", "both"):
        panels = rng.choice((1, 2, 2, 3, 4))
        half, height = (right - left) / panels / 2, max(bottom - top, 0.1)
        for _ in range(rng.randint(4, 40) // panels + 2):
            radius, turns, start = min(u(0.03, 0.18), height / 2), u(0.7, 2), u(0, 7)
            x, y = u(0, max(half - radius, 0)), u(top + radius, top + height - radius)
            spiral = [(radius * (1 - t / 28), start + t * turns * math.tau / 20) for t in range(21)]
            for panel in range(panels):
                for side in (-1, 1):
                    centre = left + half * (2 * panel + 1)
                    points = [(centre + side * (x + r * math.cos(a)), y + r * math.sin(a)) for r, a in spiral]
                    layer.line(points, colour, thick)
    if balcony:
        depth = u(0.1, 0.5)
        layer.rectangle((left, bottom, right, bottom + depth), masonry)
        layer.paint.dim((left, bottom + u(0.04, 0.15), right, bottom + depth), u(0.4, 0.9))


def _guard_bars(layer: _Layer, rng: Random) -> None:
    """Bars across the opening, darker than a transom and lower."""
    y, colour, reach = HEIGHT * rng.uniform(0.62, 0.9), _iron(rng), rng.uniform(0, 0.1)
    for bar in range(rng.randint(1, 3)):
        level = min(y + bar * rng.uniform(0.08, 0.2), HEIGHT)
        layer.line([(-reach, level), (WIDTH + reach, level)], shade(colour, 0.6), rng.randint(2, 6))


def _foliage(layer: _Layer, rng: Random, centre: tuple[float, float], spread: tuple[float, float], count: int) -> None:
    hue, bloom = rng.uniform(0.16, 0.4), rng.choice((0, 0, 0.25))
    for _ in range(count):
        x, y = rng.gauss(centre[0], spread[0]), rng.gauss(centre[1], spread[1])
        leaf = hsv(hue, rng.uniform(0.3, 0.7), rng.uniform(0.08, 0.55))
        colour = hsv(rng.uniform(-0.1, 0.03), 0.7, 0.8) if rng.random() < bloom else leaf
        layer.line([(x, y), (x + rng.gauss(0, 0.02), y + rng.gauss(0, 0.02))], colour, rng.randint(4, 10))


def _plants(layer: _Layer, rng: Random) -> None:
    u, y = rng.uniform, HEIGHT * rng.uniform(0.65, 0.98)
    for _ in range(rng.randint(1, 3)):
        x, half = u(0.1, WIDTH - 0.1), u(0.1, 0.3)
        layer.rectangle((x - half, y, x + half, y + 0.15), hsv(0.05, u(0, 0.6), u(0.15, 0.8)))
        _foliage(layer, rng, (x, y - 0.08), (half * 0.6, u(0.04, 0.14)), rng.randint(20, 90))


def _valance(layer: _Layer, rng: Random) -> None:
    """A lambrequin, or an awning that is rolled up."""
    drop = HEIGHT * rng.uniform(0.04, 0.13)
    layer.rectangle((0, 0, WIDTH, drop), hsv(rng.random(), rng.random() ** 3, rng.uniform(0.1, 0.95)))
    layer.paint.mottle((0, 0, WIDTH, drop), rng, (rng.randint(4, 24), 3), rng.uniform(0, 0.3))


def _pole(layer: _Layer, rng: Random) -> None:
    x = rng.uniform(VIEW[0], VIEW[2])
    layer.line([(x, VIEW[1]), (x + rng.gauss(0, 0.15), VIEW[3])], _iron(rng), rng.randint(6, 22))


def _tree(layer: _Layer, rng: Random) -> None:
    u, bark = rng.uniform, hsv(0.08, 0.3, rng.uniform(0.08, 0.5))
    for _ in range(rng.randint(2, 25)):
        x, y, angle = u(VIEW[0], VIEW[2]), u(0, VIEW[3]), rng.gauss(0, 0.7)
        twig = [(x + i * 0.3 * math.sin(angle) + rng.gauss(0, 0.03), y - i * 0.3 * math.cos(angle)) for i in range(5)]
        layer.line(twig, bark, rng.choice((1, 1, 2, 2, 4)))
    if rng.random() < 0.6:
        _foliage(layer, rng, (rng.choice((VIEW[0], VIEW[2])), u(0, HEIGHT)), (0.35, 0.5), rng.randint(100, 600))
