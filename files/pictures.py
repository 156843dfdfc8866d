"""Finding, reading and cutting pictures."""

import math
import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from muntin.files.errors import InputError

pillow_heif.register_heif_opener()

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".heic", ".heif", ".avif"}
)
MAX_PIXELS = 150_000_000

Box = tuple[float, float, float, float]
"""xmin, ymin, xmax, ymax, in pixels from the picture's top-left corner."""


def find_files(root: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """The files under `root` with one of these suffixes in any letter case, sorted, without hidden ones."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found: list[Path] = []
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return found


def read_picture(path: Path, enough: int | None = None) -> Image.Image:
    """A picture as upright 8-bit RGB. A large JPEG is decoded smaller, and faster, if sides of `enough` pixels do."""
    picture = open_picture(path, enough)
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255.
        picture, picture.info = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8)), picture.info
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def open_picture(path: Path | IO[bytes], enough: int | None = None, upright: bool = True) -> Image.Image:
    """A picture upright and in its file's own mode. Its `info["size"]` is the full width and height.

    Its `info["path"]` is the file. A texture is never turned, and so is opened with `upright` off.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as raw:
            if raw.width * raw.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            size = raw.size[:: -1 if raw.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else 1]
            if enough:
                raw.draft(None, (enough, enough))
            picture = ImageOps.exif_transpose(raw) if upright else raw.copy()
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the picture is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a picture, or an empty file") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path}: cannot read the picture ({error})") from None
    picture.info["size"] = size if enough and raw.format in ("JPEG", "MPO") else picture.size
    picture.info["path"] = path
    return picture


def cut(picture: Image.Image, region: Box, size: int) -> np.ndarray:
    """A region stretched to (size, size, 3) bytes. Where it leaves the picture, the edge pixels repeat."""
    x0, y0, x1, y1 = region
    if x0 < 0 or y0 < 0 or x1 > picture.width or y1 > picture.height:
        left, top, right, bottom = math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)
        inside = (max(left, 0), max(top, 0), min(right, picture.width), min(bottom, picture.height))
        padding = ((inside[1] - top, bottom - inside[3]), (inside[0] - left, right - inside[2]), (0, 0))
        picture = Image.fromarray(np.pad(np.asarray(picture.crop(inside)), padding, mode="edge"))
        region = (x0 - left, y0 - top, x1 - left, y1 - top)
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, box=region))


def whole(picture: Image.Image, size: int) -> np.ndarray:
    """All of a picture, stretched to (size, size, 3) bytes."""
    return cut(picture, (0, 0, *picture.size), size)


def has_area(box: Box) -> bool:
    """Whether a box is at least a pixel wide and high. Label files hold stray clicks that are not."""
    return min(box[2] - box[0], box[3] - box[1]) > 0.99


def check_inside(box: Box, picture: Image.Image, what: str) -> None:
    """Refuse a box that leaves its picture by more than rounding explains: two pixels, or 1% of the picture."""
    across, down = (max(2, side / 100) for side in picture.size)
    overhangs = min(box[0] + across, box[1] + down, picture.width + across - box[2], picture.height + down - box[3]) < 0
    if overhangs or box[0] >= picture.width or box[1] >= picture.height or min(box[2:]) <= 0:
        corners = ", ".join(f"{value:g}" for value in box)
        raise InputError(f"{what} ({corners}) lies outside its picture of {picture.width}×{picture.height} pixels")
