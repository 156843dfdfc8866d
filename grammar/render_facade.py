"""Pictures of whole walls with rows of windows, and the windows' boxes."""

from random import Random

import cv2
import numpy as np

from muntin.grammar.canvas import noise, relight
from muntin.grammar.random_window import random_window
from muntin.grammar.render_window import draw_window
from muntin.grammar.window import Window


def render_facade(
    rng: Random, windows: list[list[Window]] | None = None, pixels_a_metre: float = 30
) -> tuple[np.ndarray, np.ndarray]:
    """Draw storeys of `windows`, from the top down, or else of random ones. Each bay is as wide as the widest needs.

    Returns:
        (height, width, 3) RGB bytes, and the (n, 4) boxes of the openings in pixels, row by row.
    """
    if windows is None:
        kinds, bays = [random_window(rng, True) for _ in range(2)], rng.randint(2, 6)
        windows = [[rng.choices(kinds, (4, 1))[0]] * bays for _ in range(rng.randint(2, 4))]
    style, bay = rng.random(), max(window.width for row in windows for window in row) + rng.uniform(0.5, 2)
    across, rows, boxes, top = round(bay * pixels_a_metre), [], [], 0
    for row in windows:
        above, storey = rng.uniform(0.4, 0.7), max(window.height for window in row) + rng.uniform(1, 1.7)
        down, cells = round(storey * pixels_a_metre), []
        for place, window in enumerate(row):
            side = (bay - window.width) / 2
            view = (-side, -above, bay - side, storey - above)
            drawn, _ = draw_window(window, view, Random(style), rng, True, alone=True)
            cells.append(cv2.resize(drawn.pixels, (across, down), interpolation=cv2.INTER_AREA))
            left, high = (place + side / bay) * across, top + above / storey * down
            boxes.append((left, high, left + window.width / bay * across, high + window.height / storey * down))
        rows.append(np.hstack(cells))
        top += down
    pixels = cv2.GaussianBlur(np.vstack(rows), (5, 5), rng.uniform(0.4, 0.9))
    size = pixels.shape[1], pixels.shape[0]
    light = rng.uniform(0.75, 1.15) + 0.07 * noise(rng, (4, 4), size) + 0.025 * noise(rng, (60, 60), size)
    return relight(pixels, light), np.array(boxes, np.float32)
