"""Windows' boxes in LabelImg's files: the user's coming in, and the detector's going out."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from muntin.files.atomic import replacing
from muntin.files.errors import require
from muntin.files.pictures import check_inside, find_files, has_area
from muntin.files.voc import read_voc, write_voc

MOST = 20_000
"""Boxes on one picture."""


class GivenBoxes:
    """The label files at any depth in a folder, or one file, by their stems in any letter case."""

    def __init__(self, source: Path | None) -> None:
        self.files = defaultdict(list)
        for path in [] if source is None else [source] if source.is_file() else find_files(source, {".xml"}):
            self.files[path.stem.lower()].append(path)
        self.unused = set(self.files)
        require(self.files or not source, f"{source}: no LabelImg files here (.xml, in PascalVOC format)")

    def read(self, stem: str, picture: Image.Image) -> tuple[np.ndarray, list[str]] | None:
        """The boxes and their names, if the stem has a file. A `cell` is a pane, and is left out."""
        self.unused.discard(stem.lower())
        paths = self.files.get(stem.lower())
        if not paths:
            return None
        require(len(paths) == 1, f"{paths[0]}: {paths[-1]} has the same stem; remove or rename one of them")
        annotation = read_voc(paths[0])
        ours = annotation.signature.startswith("Muntin") or paths[0].parent.name == "boxes"
        other = ours and paths[0].with_suffix(".jpg").exists() and annotation.size not in (None, picture.size)
        require(not other, f"{paths[0]}: made for a picture of another size; give the same --corners as then")
        annotation.check_size(paths[0], stem, picture.size)
        require(len(annotation.boxes) <= MOST, f"{paths[0]}: over the limit of {MOST:,} boxes")
        for position, (_, box) in enumerate(annotation.boxes, 1):
            if has_area(box):
                check_inside(box, picture, f"{paths[0]}: box {position}")
        windows = [(name, box) for name, box in annotation.boxes if name.lower() != "cell"]
        return np.array([box for _, box in windows], float).reshape(-1, 4), [name for name, _ in windows]


def save_boxes(folder: Path, stem: str, picture: Image.Image, boxes: np.ndarray, file: Path | None) -> None:
    """Write a label file, and beside it the picture, unless that is a `file` already. A corrected one stays."""
    if (
        write_voc(folder / f"{stem}.xml", file.name if file else f"{stem}.jpg", picture.size, boxes.tolist())
        and not file
    ):
        with replacing(folder / f"{stem}.jpg") as scratch:
            Image.fromarray(np.asarray(picture)).save(scratch, quality=92)  # Without the photo's metadata.
