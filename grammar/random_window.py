"""Random windows in the styles that real façades show."""

from random import Random

from muntin.grammar.window import Border, Frame, Window, grid

TYPE_WEIGHTS = (7, 11, 5, 11, 31, 9, 2, 16, 8)
"""How often each of the nine types is drawn."""

FRENCH_WEIGHTS = (8, 36, 4, 4, 17, 4, 1, 21, 5)
"""The same where windows are tall pairs of casements, as in Paris."""


def random_window(rng: Random, varied: bool = False) -> Window:
    """A casement, sash, T-window or many-paned window, with thick main bars and thin glazing bars.

    With `varied`, half are French windows, and rows may differ more in their panes.
    """
    french = varied and rng.random() < 0.5
    kind = rng.choices(range(9), FRENCH_WEIGHTS if french else TYPE_WEIGHTS)[0]
    rows, cols = kind // 3 + 1, kind % 3 + 1
    if cols == 3:
        cols = rng.choices((3, 4, 5, 6, 7, 8), (56, 33, 4, 4, 1, 2) if rows == 3 else (68, 22, 4, 4, 1, 1))[0]
    if rows == 3:
        rows = rng.choices((3, 4, 5, 6, 7, 8), (25, 35, 14, 16, 5, 5) if cols > 2 else (66, 19, 9, 4, 1, 1))[0]
    width = rng.uniform(0.85, 1.45) + max(cols - 2, 0) * rng.uniform(0.1, 0.4 if rows < 3 else 0.2)
    height = rng.uniform(1.1, 2.0) if rows == 1 else rng.uniform(1.5, 2.4)
    if french:
        height = rng.uniform(1.6, 2.7)

    heights = [1 / rows] * rows
    if rows == 2:
        sash = rng.random() < (0.45 if cols == 1 else 0.1)
        top = rng.gauss(0.5, 0.03) if sash else rng.uniform(0.22, 0.42)
        top = rng.uniform(0.16, 0.86) if rng.random() < 0.16 else top
        top = rng.uniform(0.16, 0.3) if french and rng.random() < 0.6 else top
        heights = [top, 1 - top]
    elif rows > 2:
        heights[0] *= rng.uniform(0.85, 1.2) if rows == 3 or rng.random() < 0.6 else rng.uniform(1.1, 1.6)
        if rows == 3 and rng.random() < 0.3:
            heights[rng.choice((1, 2))] *= rng.uniform(0.6, 2.2)

    widths = [1.0] * cols
    if cols == 3 and rng.random() < 0.35:
        widths[1] = rng.uniform(0.8, 2.0)
    elif cols == 2 and rng.random() < (0.2 if rows == 1 else 0.07):
        widths[rng.randrange(2)] = 1.2 + 2 * rng.random() ** 2
    top_cols = cols
    if rows > 1 and cols > 1 and rng.random() < (0.06 if rows > 2 else 0.62 if cols == 2 else 0.25):
        top_cols = 1 if cols == 2 or rng.random() < 0.55 else rng.randrange(2, cols)

    cell = min(width * min(widths) / sum(widths), height * min(heights) / sum(heights))
    ring = rng.uniform(0.007, 0.016)
    main, thin = min(rng.uniform(0.02, 0.12), cell * 0.35), rng.uniform(0, 0.012)
    transom = min(main * rng.uniform(0.7, 1.6), cell * 0.4)
    col_bars = [main] * (cols - 1)
    if cols > 2 and rng.random() < (0.85 if rows > 2 else 0.15):
        col_bars = [main if 2 * (i + 1) == cols and main > 0.05 else thin for i in range(cols - 1)]
    row_bars = [transom] * (rows - 1)
    if rows > 2 and rng.random() < 0.9:
        thick = rng.choices((0, rows // 2 - 1, 1, -1), (55 if cols < 3 else 15, 25 * (cols > 2), 8 * (rows > 3), 22))[0]
        row_bars = [transom if i == thick else thin for i in range(rows - 1)]

    top_widths = widths if top_cols == cols else [1.0] * top_cols
    panes = [top_widths] + [widths] * (rows - 1)
    if rows == 3 and cols > 2 and top_cols == cols and rng.random() < 0.25:  # A many-paned sash over a plain one.
        panes[2], heights[2], row_bars = [1.0], heights[0] + heights[1], [thin, transom]
    elif varied and rows == 2 and cols > 1 and top_cols == cols and rng.random() < (0.22 if cols > 2 else 0.05):
        panes[1] = [1.0] * (2 if cols > 2 and rng.random() < 0.7 else 1)  # Small top lights over large panes.
        col_bars = [main] + [rng.uniform(thin, main)] * (cols - 2)
    layout = grid(panes, heights, row_bars, col_bars, ring)
    frame = Frame(width=min(rng.uniform(0.025, 0.11), cell * 0.35), depth=rng.uniform(0.03, 0.26), layout=layout)
    arch = 0.0
    if rng.random() < 0.14:
        highest = min(width / 2, height * heights[0] / sum(heights) * 0.95, height * 0.4)
        arch = highest * (1 if rng.random() < 0.5 else rng.uniform(0.3, 0.8))
    border = Border(width=rng.uniform(0.06, 0.24) if rng.random() < 0.75 else 0, frame=frame)
    return Window(width=width, height=height, arch=arch, border=border)
