"""The export "COCO 1.0". It keeps no z-order, so later shapes cover earlier ones."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pycocotools import mask as coco
from pydantic import AfterValidator, BaseModel, FiniteFloat

from muntin.files.cvat import frames
from muntin.files.cvat.frames import Export, Frame, Patch, Shape
from muntin.files.documents import read_json
from muntin.files.errors import require


class _Runs(BaseModel):
    counts: list[int] | str
    size: tuple[int, int]


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    segmentation: _Runs | list[list[float]] | None = None
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    attributes: dict[str, Any] = {}


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int
    height: int


class _Category(BaseModel):
    id: int
    name: Annotated[str, AfterValidator(frames.class_name)]


class _Coco(BaseModel):
    categories: list[_Category]
    images: list[_Image]
    annotations: list[_Annotation]


def read_coco(paths: list[Path]) -> Export:
    """One export from these files, each named `instances_<subset>.json`."""
    files = {path: read_json(path, _Coco, frames.MAX_BYTES) for path in paths}
    export = Export(frames.with_background([kind.name for file in files.values() for kind in file.categories]))
    for path, file in files.items():
        names, shapes = {kind.id: kind.name for kind in file.categories}, defaultdict(list)
        for shape in file.annotations:
            require(shape.category_id in names, f"{path}: category {shape.category_id} is used, but not listed")
            shapes[shape.image_id].append(Shape(names[shape.category_id], partial(_fill, shape)))
        for image in file.images:
            what, size = f"{path}: {image.file_name}", (image.width, image.height)
            paint = frames.painter(what, size, shapes[image.id], export.classes)
            export.frames.append(Frame(image.file_name, path.stem.rpartition("_")[2], (path,), paint))
    return export


def _fill(shape: _Annotation, size: tuple[int, int]) -> Patch:
    if isinstance(runs := shape.segmentation, _Runs):
        if runs.size != size[::-1]:
            raise ValueError(f"its mask has {runs.size[1]}×{runs.size[0]} pixels, unlike the photo")
        if isinstance(runs.counts, str):
            packed = {"size": list(runs.size), "counts": runs.counts.encode()}
            mask = coco.decode(packed)
            if coco.encode(mask)["counts"] != packed["counts"]:  # Too few runs leave the rest as it was in memory.
                raise ValueError("its compressed runs are damaged")
            return 0, 0, mask.astype(bool)
        return 0, 0, frames.from_runs(np.array(runs.counts, np.int64), size).T
    if shape.segmentation:
        return frames.fill_polygons([np.reshape(polygon, (-1, 2)) for polygon in shape.segmentation], size)
    if not shape.bbox:
        raise ValueError("it has neither a segmentation nor a bbox")
    x, y, width, height = shape.bbox
    outline = frames.box_outline(x, y, x + width, y + height, float(shape.attributes.get("rotation") or 0))
    return frames.fill_polygons([outline], size)
