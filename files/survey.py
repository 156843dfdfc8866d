"""What is quick to know of a picture: whether it is a copy of another, or Street View's placeholder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from muntin.files.cache import digest, short_hash
from muntin.files.errors import InputError
from muntin.files.memo import Memo
from muntin.files.parallel import map_ahead
from muntin.files.pictures import read_picture, whole

PLACEHOLDER_GREY = (228, 227, 223)
CROPS = ((0, 0, 1, 1), (0.04, 0.04, 0.96, 0.96), (0.08, 0.08, 0.92, 0.92), (0, 0, 1, 0.93))
"""A copy is recognised after these cuts, and those between. The last takes off a credit line."""

SIDE, WAVES, ALIKE = 32, 12, 0.8
SURVEY = np.dtype([("digest", "i8"), ("problem", "i1"), ("outline", "f2", (len(CROPS), WAVES * WAVES))])
PROBLEMS = ("", "placeholder", "unreadable")

_COSINES = np.cos(np.pi * np.arange(WAVES)[:, None] * (np.arange(SIDE) + 0.5) / SIDE)
_COSINES[0] /= np.sqrt(2)
# Every street picture has sky above road, so the longest waves tell little, and the finer ones count for more.
_EMPHASIS = np.hypot(*np.mgrid[:WAVES, :WAVES]) * (np.mgrid[:WAVES, :WAVES].max(0) > 1)
_MIRROR = np.tile((-1.0) ** np.arange(WAVES), WAVES).astype(np.float32)


def survey(root: Path, names: Sequence[str]) -> np.ndarray:
    """A row of `SURVEY` for each picture. Only files that are new or changed are read."""
    paths = [root / name for name in names]
    memo = Memo(f"surveys/{digest(str(root.resolve()), Path(__file__).read_bytes())}", SURVEY)
    keys = np.array([_state(path, name) for path, name in zip(paths, names, strict=True)], np.int64)
    found = memo.get(keys, lambda missing: map_ahead(_survey, [paths[i] for i in missing], "Checking pictures"))
    memo.save()
    return found


def is_placeholder(pixels: np.ndarray) -> bool:
    """Whether (h, w, 3) bytes are the flat grey picture that Street View sends where it has none."""
    some = pixels[:: len(pixels) // 32 or 1, :: pixels.shape[1] // 32 or 1].reshape(-1, 3).astype(np.int16)
    if (np.abs(some - PLACEHOLDER_GREY).max(1) <= 5).mean() < 0.7:
        return False
    return bool((np.abs(some - np.median(some, 0)).max(1) <= 1).mean() >= 0.65)


def alike_pairs(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The (2, n) places of pictures of which one is the other resized, cropped a little, brightened or mirrored."""
    pairs = np.hstack([np.zeros((2, 0), np.int64), *_cut_to(some, others)])
    if some is not others:
        pairs = np.hstack([pairs, *(found[::-1] for found in _cut_to(others, some))])
    return pairs


def short_outlines(surveyed: np.ndarray) -> np.ndarray:
    """Each picture's outline in 64 bits, of which resizing and compression change only a few."""
    waves = surveyed["outline"][:, 0].reshape(-1, WAVES, WAVES)[:, 1:9, 1:9].reshape(-1, 64)
    return np.packbits(waves > 0, 1).view(np.int64)[:, 0]


def _cut_to(some: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    targets = others["outline"][:, 0].astype(np.float32).T
    for start in range(0, len(some), 128):
        cuts = some["outline"][start : start + 128].astype(np.float32)
        cuts = np.concatenate([cuts, cuts * _MIRROR], 1)
        likeness = (cuts.reshape(-1, WAVES * WAVES) @ targets).reshape(*cuts.shape[:2], -1).max(1)
        yield np.argwhere(likeness > ALIKE).T + np.array([[start], [0]])


def _state(path: Path, name: str) -> int:
    try:
        stat = path.stat()
    except OSError:  # A broken link.
        return 0
    return short_hash(f"{name!a} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}".encode())


def _survey(path: Path) -> np.ndarray:
    row = np.zeros((), SURVEY)
    try:
        picture = read_picture(path, 128)
    except InputError:
        row["problem"] = PROBLEMS.index("unreadable")
        return row
    row["digest"] = short_hash(path.read_bytes())
    pixels = whole(picture, 128)
    row["problem"] = PROBLEMS.index("placeholder") * is_placeholder(pixels)
    grey = Image.fromarray(pixels).convert("L")
    for outline, crop in zip(row["outline"], CROPS, strict=True):
        small = grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box=tuple(128 * edge for edge in crop))  # type: ignore[arg-type]
        waves = (_COSINES @ np.asarray(small) @ _COSINES.T * _EMPHASIS).ravel().round(3)
        waves = np.sign(waves) * np.abs(waves) ** 0.7
        outline[:] = waves / max(float(np.linalg.norm(waves)), 1e-6)
    return row
