"""The procedural engine: a window's grammar as closed solids.

They are in metres from the opening's centre, with x to the right, y up, and z out of the wall, whose face is z = 0.
"""

from collections import defaultdict

import numpy as np
import shapely

from muntin.grammar.mesh import Mesh, areas, prism
from muntin.grammar.window import Window

GLASS = 0.006
HAIR = 0.002
"""Solids lie at least this far apart where they would otherwise share an edge, or be flat."""

PROUD = 0.012
"""How far the frame and its bars stand before the cells' rings."""


def opening(window: Window, grown: float = 0) -> shapely.Polygon:
    """The hole in the wall, or its outline this much further out."""
    x, y = window.width / 2 + grown, window.height / 2 + grown
    if not window.arch or window.arch + grown <= 0:
        return shapely.box(-x, -y, x, y)
    rise, angles = min(window.arch + grown, 2 * y - HAIR), np.linspace(0, np.pi, 13)
    return shapely.Polygon([(-x, -y), (x, -y), *zip(x * np.cos(angles), y - rise + rise * np.sin(angles), strict=True)])


def window_depth(window: Window) -> float:
    """How far behind the wall's face the window ends."""
    return window.border.frame.depth + HAIR + 2 * PROUD + GLASS + max(cell.depth + HAIR for cell, _ in window.cells())


def window_solids(window: Window) -> dict[str, Mesh]:
    """The window's `border`, `frame` and `glass`, where it has them. Each is one or more watertight solids."""
    border, solids = window.border, defaultdict(list)
    if border.width:
        solids["border"].append(prism(opening(window, border.width) - opening(window), 0, max(border.depth, HAIR)))
    front, inside, holes = -border.frame.depth - HAIR, opening(window, -max(border.frame.width, HAIR)), []
    for cell, (x0, y0, x1, y1) in window.cells():
        left, top, reach = -window.width / 2, window.height / 2, cell.ring - HAIR / 2
        box = shapely.box(left + x0 - reach, top - y1 - reach, left + x1 + reach, top - y0 + reach)
        level = front - PROUD - cell.depth - HAIR
        for outer in areas(box & inside):
            # Of a cell that the arch trims to a sliver, the frame takes all.
            for glass in list(areas(outer.buffer(-cell.ring, join_style="mitre") if cell.ring else outer))[:1]:
                holes.append(outer.exterior)
                solids["glass"].append(prism(glass, level - GLASS, level))
                if cell.ring:
                    ring = shapely.Polygon(outer.exterior, [glass.exterior])
                    solids["frame"].append(prism(ring, level - GLASS - HAIR, front - PROUD))
    solids["frame"].append(prism(shapely.Polygon(opening(window).exterior, holes), -window_depth(window), front))
    return {name: Mesh.joined(parts) for name, parts in solids.items()}
