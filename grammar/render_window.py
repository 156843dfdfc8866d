"""Photo-like pictures of a window: wall, reveal, frame, glass, what stands before and behind it, and the camera."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import cv2
import numpy as np

from muntin.files.pictures import Box
from muntin.grammar.canvas import Canvas, Colour, grow, hsv, mix, noise, outline, relight, shade
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window

TILE = 96
"""The side of a rendered picture, in pixels."""

MARGIN = 0.25
"""The wall shown on each side of the opening, as a share of the opening's size."""


def render_window(window: Window, rng: Random, varied: bool = False) -> tuple[np.ndarray, Structure]:
    """Draw `window` in random surroundings. `varied` adds steeper views, folded shutters and doors' panels.

    Returns:
        (TILE, TILE, 3) RGB bytes, and the structure as seen. A recessed frame shifts against its opening when
        it is seen from the street, and the transom shifts with it.
    """
    w, h = window.width, window.height
    scene, drop = draw_window(window, (-MARGIN * w, -MARGIN * h, (1 + MARGIN) * w, (1 + MARGIN) * h), rng, rng, varied)
    structure = window.structure()
    if structure.transom:
        structure = replace(structure, transom=min(max(structure.transom + drop / h, 0.05), 0.95))
    thin_bars = structure.rows > 2 or structure.cols > 3
    pixels_a_metre = 19 + 6 * thin_bars + 10 * varied + 45 * rng.random() ** 1.4
    return _photograph(scene, pixels_a_metre, rng), structure


def draw_window(
    window: Window, view: Box, style: Random, rng: Random, varied: bool, alone: bool = False
) -> tuple[Canvas, float]:
    """A sharp drawing of `view`, and how far down the frame appears, in metres.

    `style` draws the wall, the paint and the viewpoint, which a façade's windows share. `alone` shows no neighbour.
    """
    w, h, frame = window.width, window.height, window.border.frame
    opening = (0.0, 0.0, w, h)
    wall, trim, paint = _palette(style)
    scene = Canvas(2 * TILE, view, wall)
    _wall(scene, window, wall, trim, paint, style, alone)

    panes = list(window.panes())
    slack_x = 0.6 * min(x1 - x0 for x0, _, x1, _ in panes) + frame.width
    slack_y = 0.4 * (panes[-1][3] - panes[-1][1]) + frame.width
    dx = max(-slack_x, min(frame.depth * style.gauss(0, 1.3 if varied else 0.8), slack_x))
    dy = min(frame.depth * style.uniform(-0.1, 1.5), slack_y)
    if varied and style.random() < 0.15:  # From the air.
        dy = -min(dy, 0.4 * (panes[0][3] - panes[0][1]) + frame.width)
    shifted = (view[0] - dx, view[1] - dy, view[2] - dx, view[3] - dy)
    recess = Canvas(2 * TILE, shifted, shade(trim, rng.uniform(0.6, 1.15)))
    soffit = [(-dx, -dy), (w - dx, -dy), (w, window.arch), (0, window.arch)]
    if rng.random() < 0.35:  # A stepped or moulded reveal.
        step, gain = rng.uniform(0.2, 0.8), rng.uniform(0.55, 1.25)
        recess.line(outline((-dx * step, -dy * step, w - dx * step, h), window.arch), shade(trim, gain), 3)
    recess.polygon(soffit, shade(trim, rng.uniform(0.5, 0.95)))
    _joinery(recess, window, panes, paint, rng)
    recess.view = view
    if varied:
        _fittings(recess, window, panes, dx, paint, rng)
    _shadows(recess, opening, rng)
    scene.show(recess, [outline(opening, window.arch)])
    _foreground(scene, opening, trim, rng)
    return scene, dy


def _palette(rng: Random) -> tuple[Colour, Colour, Colour]:
    """The wall, its stone trim and the frame's paint."""
    u = rng.uniform
    hue = rng.gauss(0.1, 0.045) if rng.random() < 0.8 else rng.random()
    wall = hsv(hue, u(0.03, 0.3) if rng.random() < 0.75 else u(0.3, 0.65), u(0.35, 0.9))
    stone = hsv(u(0.06, 0.16), u(0, 0.2), u(0.5, 0.92))
    trim = shade(wall, u(0.88, 1.15)) if rng.random() < 0.65 else stone
    white = mix(hsv(rng.random(), u(0, 0.08), min(max(trim) / 255 * u(1.0, 1.4), 1)), trim, u(0, 0.45))
    wood, dark = hsv(u(0.02, 0.1), u(0.2, 0.65), u(0.22, 0.65)), hsv(rng.random(), u(0, 0.3), u(0.08, 0.3))
    other = hsv(rng.random(), u(0.1, 0.5), u(0.3, 0.7))
    return wall, trim, rng.choices((white, wood, dark, shade(trim, u(0.7, 1.1)), other), (54, 22, 10, 10, 4))[0]


def _wall(scene: Canvas, window: Window, wall: Colour, trim: Colour, paint: Colour, rng: Random, alone: bool) -> None:
    u, w, h, view = rng.uniform, window.width, window.height, scene.view
    if (finish := rng.random()) < 0.3:  # Brick below 0.1, else rusticated stone.
        course, joint = (u(0.07, 0.1), u(0.6, 1.4)) if finish < 0.1 else (u(0.2, 0.45), u(0.55, 0.9))
        if finish < 0.1:
            scene.mottle(view, rng, (12, 32), 0.12)
        for y in np.arange(view[1] + u(0, course), view[3], course).tolist():
            scene.rectangle((view[0], y, view[2], y + course * 0.12), shade(wall, joint))
    for _ in range(rng.randrange(3)):  # String courses.
        y = u(view[1], view[3])
        scene.rectangle((view[0], y, view[2], y + u(0.02, 0.12)), shade(trim, u(0.7, 1.2)))
    border, opening = window.border.width, (0.0, 0.0, w, h)
    if rng.random() < 0.12 and not alone:  # A neighbouring window.
        gap = u(0.1, 0.3)
        x = rng.choice((-w - gap, w + gap))
        scene.rectangle((x, 0, x + w, h), paint)
        scene.rectangle(grow((x, 0, x + w, h), -0.07), shade(wall, u(0.15, 0.7)))
    if border:
        rise = window.arch if rng.random() < 0.8 else 0
        for reach in (border, *sorted((u(0, border) for _ in range(rng.randrange(3))), reverse=True)):
            edge = outline(grow(opening, reach), rise and rise + reach)
            scene.polygon(edge, shade(trim, u(0.92, 1.1)))
            scene.line(edge, shade(trim, u(0.6, 1.1)), rng.choice((1, 2, 3)))
    if rng.random() < 0.13:  # Open shutters.
        colour, gap = hsv(rng.random(), u(0.05, 0.55), u(0.2, 0.7)), u(0, border)
        for x in (-gap - w / 2, w + gap):
            scene.rectangle((x, 0, x + w / 2, h), colour)
            scene.mottle(grow((x, 0, x + w / 2, h), -0.05), rng, (1, 40), 0.15)
    for y, chance in ((h, 0.85), (-border - u(0.08, 0.35), 0.45)):  # The sill and the cornice.
        if rng.random() < chance:
            reach, thick = border + u(0, 0.15), u(0.04, 0.12)
            scene.dim((-reach, y, w + reach, y + thick + u(0.02, 0.14)), u(0.45, 0.9))
            scene.rectangle((-reach, y, w + reach, y + thick), shade(trim, u(0.7, 1.2)))
    if rng.random() < 0.3:  # Carved ornament.
        scene.mottle((u(-0.2, w / 2), view[1], u(w / 2, w + 0.2), -border / 2), rng, (14, 5), u(0.05, 0.22))


def _joinery(recess: Canvas, window: Window, panes: list[Box], paint: Colour, rng: Random) -> None:
    """The frame and the glass."""
    u, frame, opening = rng.uniform, window.border.frame, (0.0, 0.0, window.width, window.height)
    woodwork = Canvas(recess.side, recess.view, paint)
    if rng.random() < 0.6:  # The joint between frame and casement.
        woodwork.line(outline(grow(opening, -frame.width * u(0.2, 0.7)), window.arch), shade(paint, u(0.6, 0.95)), 2)
    lit, dark = u(0.85, 1.2), u(0.55, 1)
    for x0, y0, x1, y1 in panes:
        woodwork.rectangle((x0 - 0.012, y0 - 0.02, x1 + 0.012, y1), shade(paint, (1 + dark) / 2))
        woodwork.rectangle((x0, y1, x1, y1 + 0.02), shade(paint, lit))
    bars = sorted({(above[3], below[1]) for above, below in pairwise(panes) if below[1] > above[3]})
    for top, bottom in bars:
        if bottom - top > 0.07:  # A moulded transom, darker underneath.
            y = u(top + 0.02, bottom - 0.02)
            woodwork.rectangle((0, y, window.width, y + u(0.01, 0.04)), shade(paint, dark))

    glass = _glass(recess, opening, panes, paint, rng)
    if window.arch:
        masked = Canvas(recess.side, recess.view, paint)
        masked.show(glass, [outline(grow(opening, -frame.width), window.arch)])
        glass = masked
    for pane in panes:
        woodwork.region(pane)[:] = glass.region(pane)
    if window.structure().rows == 1 and rng.random() < 0.3:  # A roller shutter, partly down.
        drop = (0, 0, window.width, window.height * u(0.05, 0.35))
        woodwork.rectangle(drop, hsv(u(0.05, 0.15), u(0, 0.3), u(0.3, 0.85)))
        woodwork.mottle(drop, rng, (1, 10), 0.06)
    recess.show(woodwork, [outline(opening, window.arch)])


def _glass(recess: Canvas, opening: Box, panes: list[Box], paint: Colour, rng: Random) -> Canvas:
    """What the panes show: a dark room, curtains or blinds, and the sky and street in reflection."""
    u, w, h = rng.uniform, opening[2], opening[3]
    glass = Canvas(recess.side, recess.view, hsv(rng.random(), u(0, 0.25), u(0.03, 0.28)))
    glass.mottle(opening, rng, (5, 6), u(0, 0.3))
    if rng.random() < 0.06:  # Lamps in the room.
        for _ in range(rng.randint(1, 3)):
            x, y = u(0, w), u(0, h * 0.6)
            glass.line([(x, y), (x + u(0, 0.8) ** 2, y + u(-0.05, 0.05))], hsv(0.12, u(0, 0.6), 1), rng.randint(2, 6))
    cloth = hsv(u(0.05, 0.7), u(0, 0.12) if rng.random() < 0.85 else u(0.2, 0.6), u(0.3, 0.9))
    start = 0 if rng.random() < 0.7 else panes[-1][1]
    drapes: dict[str, list[Box]] = {
        "none": [],
        "closed": [(0, start, w, h)],
        "parted": [(0, start, w * u(0.1, 0.48), h), (w * u(0.52, 0.9), start, w, h)],
        "side": [(0, 0, w * u(0.2, 0.7), h)] if rng.random() < 0.5 else [(w * u(0.3, 0.8), 0, w, h)],
        "half": [(0, h * u(0.4, 0.75), w, h)],
    }
    folds, sheer = u(0.02, 0.2), u(0.3, 1)
    for drape in rng.choices(list(drapes.values()), (30, 28, 23, 13, 6))[0]:
        glass.tint(drape, cloth, sheer)
        glass.mottle(drape, rng, (max(2, int((drape[2] - drape[0]) * u(8, 24))), 2), folds)
    if rng.random() < 0.08:  # Curtains tied back.
        gap, tie = u(0, 0.15) * w, u(0.5, 0.9) * h
        for edge, sign in ((0, 1), (w, -1)):
            glass.polygon([(edge, 0), (w / 2 - sign * gap, 0), (edge + sign * w * 0.15, tie), (edge, h)], cloth)
    if (blinds := rng.random()) < (0.4 if len(panes) < 3 else 0.2):
        for x0, y0, x1, y1 in panes[:6] if blinds < 0.09 else [opening]:
            blind = (x0, y0, x1, y0 + (y1 - y0) * min(u(0.1, 1.3), 1))
            glass.tint(blind, shade(cloth, u(1, 1.4)), u(sheer, 1))
            glass.mottle(blind, rng, (1, max(2, int((blind[3] - y0) * 24))), folds / 2)
    if rng.random() < 0.35:  # The inner leaf of a double window, out of line with the outer one.
        leaf = paint if rng.random() < 0.6 else hsv(0.1, 0.05, u(0.6, 0.9))
        inner, sx, sy = Canvas(recess.side, recess.view, leaf), rng.gauss(0, 0.1), u(0, 0.18)
        for x0, y0, x1, y1 in panes:
            inner.region((x0 + sx, y0 + sy, x1 + sx, y1 + sy))[:] = glass.region((x0 + sx, y0 + sy, x1 + sx, y1 + sy))
        glass.pixels = cv2.addWeighted(glass.pixels, 1 - (seen := u(0.15, 0.6)), inner.pixels, seen, 0)

    sky = Canvas(recess.side, recess.view, hsv(rng.gauss(0.6, 0.035), u(0.03, 0.42), u(0.55, 1)))
    if rng.random() < 0.45:  # The roofs or trees across the street.
        level, rough = u(0.15, 0.9) * h, rng.choice((0.02, 0.1, 0.3))
        slope = rng.gauss(0, 0.3)
        skyline = [(w * i / 7, level + slope * (i / 7 - 0.5) + rng.gauss(0, rough)) for i in range(8)]
        sky.polygon([(0, h), *skyline, (w, h)], hsv(u(0, 0.35), u(0, 0.3), u(0.1, 0.55)))
        sky.mottle((0, level, w, h), rng, (rng.randint(4, 16), rng.randint(4, 16)), u(0, 0.35))
    sky.mottle(opening, rng, (3, 4), u(0, 0.15))
    shine = u(0.02, 0.35) if rng.random() < 0.65 else u(0.35, 1)
    glass.pixels = cv2.addWeighted(glass.pixels, 1 - shine, sky.pixels, shine, 0)
    if rng.random() < 0.35:  # The top lights catch more sky.
        glass.tint((0, 0, w, panes[0][3]), hsv(0.6, u(0, 0.3), u(0.3, 1)), u(0.1, 0.6))
    if rng.random() < 0.3:  # No two panes are quite parallel, and one may stand open.
        for pane in panes:
            glass.dim(pane, rng.gauss(1, 0.1) if rng.random() < 0.92 else u(0.2, 0.6))

    lightness, painted = float(np.mean(cv2.mean(glass.region(opening))[:3])), sum(paint) / 3
    if abs(lightness - painted) < 14:  # Keep the bars visible, or the label would be a guess.
        glass.dim(opening, u(0.6, 0.82) if painted > 70 else u(1.5, 2.2))
    return glass


def _fittings(recess: Canvas, window: Window, panes: list[Box], dx: float, paint: Colour, rng: Random) -> None:
    """The solid foot of a glazed door, a roller shutter's edge, and shutters folded into the reveal."""
    u, w, h = rng.uniform, window.width, window.height
    if h > 1.8 and rng.random() < 0.25:
        top = h - min(u(0.1, 0.5), 0.45 * (panes[-1][3] - panes[-1][1]))
        recess.rectangle((max(dx, 0), top, w + min(dx, 0), h), shade(paint, u(0.8, 1)))
    if rng.random() < 0.12:
        drop = (0, 0, w, panes[0][1] + (panes[0][3] - panes[0][1]) * u(0.05, 0.45))
        recess.rectangle(drop, hsv(u(0.05, 0.15), u(0, 0.2), u(0.4, 0.95)))
        recess.mottle(drop, rng, (1, 14), 0.08)
    if rng.random() < 0.35:
        colour, thick = hsv(u(0.05, 0.6), u(0, 0.15), u(0.35, 0.95)), u(0.02, 0.1)
        for leaf in ((0, 0, max(dx, 0) + thick, h), (w + min(dx, 0) - thick, 0, w, h)):
            recess.rectangle(leaf, colour)
            recess.mottle(leaf, rng, (rng.randint(1, 4), rng.randint(20, 60)), u(0.03, 0.2))
            for y in (h * u(0.25, 0.4), h * u(0.6, 0.75)):
                recess.rectangle((leaf[0], y, leaf[2], y + 0.06), shade(colour, 1.08))


def _shadows(recess: Canvas, opening: Box, rng: Random) -> None:
    """The shadow that the reveal casts on the frame."""
    u, w, h = rng.uniform, opening[2], opening[3]
    if rng.random() < 0.22:
        gain, top, side = u(0.4, 0.8), u(0.05, 0.45), u(0.02, 0.3)
        recess.dim((0, 0, w, top), gain)
        recess.dim((0, top, side, h) if rng.random() < 0.5 else (w - side, top, w, h), gain)
    else:
        gain, reach = u(0.92, 1), u(0.05, 0.2)
        for step in (1, 2, 3):
            recess.dim((0, 0, w, reach * step), gain)


def _foreground(scene: Canvas, opening: Box, trim: Colour, rng: Random) -> None:
    """Railings, flowers, air conditioners, grilles, wires and branches."""
    u, w, h, view = rng.uniform, opening[2], opening[3], scene.view
    iron = hsv(rng.random(), u(0, 0.2), u(0.05, 0.3) if rng.random() < 0.8 else u(0.6, 0.9))
    if (guard := rng.random()) < 0.13:
        top, reach, pitch = h * u(0.55, 0.92), u(0, 0.4), u(0.07, 0.16)
        stone = guard < 0.03
        colour, thick = (trim, rng.randint(4, 7)) if stone else (iron, rng.randint(1, 2))
        for y in (top, h, *(u(top, h) for _ in range(0 if stone else rng.randrange(4)))):
            scene.line([(-reach, y), (w + reach, y)], colour, thick + 1)
        lean = 0 if stone or rng.random() < 0.6 else pitch
        for i, x in enumerate(np.arange(-reach, w + reach, pitch * (1 + stone)).tolist() if guard < 0.11 else []):
            scene.line([(x - lean * (-1) ** i, top), (x + lean * (-1) ** i, h)], colour, thick)
    elif guard < 0.2:
        x0, x1, top = w * u(0, 0.4), w * u(0.6, 1), h - u(0.1, 0.35)
        plants = guard < 0.175
        colour = hsv(u(0.2, 0.4), u(0.2, 0.6), u(0.15, 0.45)) if plants else hsv(0.1, 0.05, u(0.5, 0.9))
        edge = [(x0 + (x1 - x0) * i / 9, top + plants * rng.gauss(0, 0.05)) for i in range(10)]
        scene.polygon([(x0, h), *edge, (x1, h)], colour)
        scene.mottle((x0, top, x1, h), rng, (14, 4), 0.3 if plants else 0.1)
    elif guard < 0.215:  # A grille, which reaches onto the wall.
        for x in np.arange(0, w, u(0.1, 0.18)).tolist():
            scene.line([(x, -0.05), (x, h + 0.05)], iron, 2)
    if rng.random() < 0.14:
        y, slope = u(0, h), rng.gauss(0, rng.choice((0.1, 0.8)))
        for _ in range(rng.choice((1, 1, 2, 3))):
            y += u(0.05, 0.25)
            scene.line([(view[0], y), (view[2], y + slope)], iron, rng.randint(1, 3))
    if rng.random() < 0.05:
        for _ in range(rng.randint(1, 12)):
            x, y, lean = u(view[0], view[2]), view[3], rng.gauss(0, 0.25)
            twig = [(x + lean * i + rng.gauss(0, 0.05), y - i * h * 0.3) for i in range(rng.randint(3, 6))]
            scene.line(twig, hsv(0.08, 0.3, u(0.1, 0.45)), rng.choice((1, 1, 2, 4)))
    if rng.random() < 0.03:  # The black edge of a rectified photograph.
        x = rng.choice((view[0], view[2]))
        scene.polygon([(x, view[1]), (x, u(0, view[3])), (x + (w / 2 - x) * u(0.2, 0.7), view[1])], (0, 0, 0))


def _photograph(scene: Canvas, pixels_a_metre: float, rng: Random) -> np.ndarray:
    """Slant, uneven light, a lens, a sensor and JPEG."""
    u, view, side = rng.uniform, scene.view, scene.side
    slant = 0.07 if rng.random() < 0.12 else 0.012
    linear = np.array([[rng.gauss(1, 0.02), rng.gauss(0, slant)], [rng.gauss(0, slant), rng.gauss(1, 0.015)]])
    shift = (np.eye(2) - linear) @ np.full(2, side / 2) + [rng.gauss(0, 1), rng.gauss(0, 1)]
    pixels = cv2.warpAffine(scene.pixels, np.c_[linear, shift], (side, side), borderMode=cv2.BORDER_REPLICATE)
    pixels = cv2.resize(pixels, (TILE, TILE), interpolation=cv2.INTER_AREA)
    across, down = (min(max(round((view[i + 2] - view[i]) * pixels_a_metre), 24), TILE) for i in (0, 1))
    size = (across, down)
    pixels = cv2.GaussianBlur(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), (5, 5), u(0.3, 0.85))
    light = u(0.75, 1.25) + u(0, 0.09) * noise(rng, (3, 3), size) + u(0, 0.03) * noise(rng, (14, 14), size)
    pixels = relight(pixels, light + u(0.003, 0.025) * noise(rng, size, size))
    contrast = u(0.65, 1.15)
    pixels = cv2.addWeighted(pixels, contrast, pixels, 0, (1 - contrast) * u(60, 140))
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, rng.randint(65, 95)))
    decoded = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    assert decoded is not None
    return cv2.resize(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB), (TILE, TILE), interpolation=cv2.INTER_CUBIC)
