"""An activation map drawn over its picture."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

STOPS = np.array([(190, 20, 90), (255, 90, 20), (255, 235, 60)])


def show_heat(pixels: np.ndarray, heat: np.ndarray, caption: str = "") -> Image.Image:
    """(h, w, 3) bytes in dim grey, coloured from purple to yellow where the coarser `heat` is above zero."""
    picture = Image.fromarray(pixels)
    heat = gaussian_filter(heat, len(heat) / 20, mode="nearest")  # A transformer's places are noisy one by one.
    smooth = np.asarray(
        Image.fromarray(np.nan_to_num(heat).astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    )
    level = (smooth / max(float(np.quantile(smooth, 0.99)), 1e-9)).clip(0, 1)
    colours = np.stack([np.interp(level, (0, 0.5, 1), channel) for channel in STOPS.T], 2)
    cover = 0.55 * level[..., None]
    shown = Image.fromarray(
        ((1 - cover) * 0.8 * np.asarray(picture.convert("L"))[..., None] + cover * colours).astype(np.uint8)
    )
    ImageDraw.Draw(shown).text((4, 2), caption, "white", font_size=14, stroke_width=2, stroke_fill="black")
    return shown
