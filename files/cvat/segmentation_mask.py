"""The export "Segmentation mask 1.1": `labelmap.txt` and a PNG for each photo."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from muntin.files.cvat.frames import Export, Frame, Labels, check_size
from muntin.files.errors import InputError, require
from muntin.files.masks import IGNORE, background_of
from muntin.files.pictures import find_files, open_picture

MASK_FOLDERS = ("segmentationclass", "masks", "mask", "labels")
LABEL_FOLDERS = (*MASK_FOLDERS, "segmentationobject", "objects")

_LINE = re.compile(r"(.+?)\s*:\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(:.*)?")


def read_segmentation_mask(labelmap: Path) -> Export:
    """The export in this file's folder."""
    colours = _read_labelmap(labelmap)
    folders = {path.name.lower(): path for path in labelmap.parent.iterdir() if path.is_dir()}
    home = next((folders[name] for name in MASK_FOLDERS if name in folders), None)
    require(home, f"{labelmap.parent}: has a labelmap.txt, but no folder SegmentationClass (or masks)")
    masks, objects = _by_name(home), _by_name(folders.get("segmentationobject"))
    subsets: dict[str, str] = {}
    for listing in find_files(folders["imagesets"], {".txt"}) if "imagesets" in folders else []:
        subsets |= dict.fromkeys(_lines(listing), listing.stem) if listing.stem.lower() != "trainval" else {}
    export = Export(list(colours))
    for name, path in masks.items():
        paint = partial(_paint, path, objects.get(name), colours)
        sources = (path, labelmap, objects.get(name, path))
        export.frames.append(Frame(name, subsets.get(name, subsets.get(Path(name).name, "")), sources, paint))
    plain = {Path(name).name for name in masks}
    export.frames += [Frame(name, subsets[name], (labelmap,), None) for name in subsets if Path(name).name not in plain]
    return export


def _by_name(folder: Path | None) -> dict[str, Path]:
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in find_files(folder)} if folder else {}


def _lines(path: Path) -> list[str]:
    require(path.stat().st_size < 2**24, f"{path}: over the limit of 16 MiB")
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None


def _read_labelmap(path: Path) -> dict[str, int]:
    colours: dict[str, int] = {}
    for line in (line for line in _lines(path) if not line.startswith("#")):
        found = _LINE.fullmatch(line[:1000])
        if not found or max(rgb := [int(value) for value in found.group(2, 3, 4)]) > 255:
            raise InputError(f"{path}: {line[:60]!r} is not a line of the form name:R,G,B::")
        name, colour = found[1], int(_packed(np.array(rgb)))
        for other, taken in colours.items():
            require(other != name and taken != colour, f"{path}: {other} and {name} have the same name or colour")
        colours[name] = colour
    require(1 < len(colours) <= IGNORE, f"{path}: needs from 2 to {IGNORE} classes, and has {len(colours)}")
    return colours


def _packed(rgb: np.ndarray) -> np.ndarray:
    return np.asarray(rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2])


def _read(path: Path, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """A mask's colours, sorted; each pixel's place among them; and the pixels' values if it has one channel."""
    picture = open_picture(path)
    check_size(f"{path}: the mask", picture.size, size)
    packed = _packed(np.asarray(picture.convert("RGB"))).ravel()
    starts = np.append(0, np.flatnonzero(packed[1:] != packed[:-1]) + 1)  # Sorting runs is quicker than pixels.
    colours, places = np.unique(packed[starts], return_inverse=True)
    places = places.astype(np.int32).repeat(np.diff(starts, append=len(packed))).reshape(size[::-1])
    return colours, places, np.asarray(picture) if picture.mode in ("L", "P") else None


def _paint(path: Path, objects_path: Path | None, colours: dict[str, int], size: tuple[int, int]) -> Labels:
    (used, places, values), known = _read(path, size), list(colours.values())
    if not len(stray := np.setdiff1d(used, known)):
        classes = np.array([known.index(colour) for colour in used], np.uint8)[places]
    elif values is None:
        raise InputError(f"{path}: the colour {','.join(map(str, int(stray[0]).to_bytes(3)))} is not in labelmap.txt")
    else:
        classes, most = values, values[values != IGNORE].max(initial=0)
        require(most < len(known), f"{path}: has the value {most}, but labelmap.txt has {len(known)} classes")
    if not objects_path:
        return Labels(classes, None)
    used, objects, _ = _read(objects_path, size)
    objects += used[0] > 0  # Black is no object.
    objects[(classes == background_of(list(colours))) | (classes == IGNORE)] = 0
    return Labels(classes, objects)
