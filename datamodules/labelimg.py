"""A user's own pictures, labelled in LabelImg."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from os.path import commonpath
from pathlib import Path

from PIL import Image

from muntin.datamodules.store import Cuts, Marked, Subset, cut_windows
from muntin.datamodules.windows import WindowDataModule
from muntin.files.errors import InputError
from muntin.files.parallel import map_ahead
from muntin.files.pictures import SUFFIXES, Box, check_inside, find_files, has_area, read_picture
from muntin.files.voc import read_voc
from muntin.grammar.structure import Structure

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\d{1,3}\+?) ?[x×*] ?(\d{1,3}\+?)(?: top ?= ?(\d{1,3}))?(?: arch ?= ?([01]))?")
_SUBSET_FOLDERS: dict[str, Subset] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
_PICTURE_FOLDERS = {"images", "jpegimages", "img", "pictures", "photos"}


class LabelImgDataModule(WindowDataModule):
    """Pictures with Pascal VOC files of the same stem, anywhere under `root`.

    A window is a box named for its rows and columns (`2x3`) around a box named `cell`; a box named `window` is an
    unlabelled one. Pictures in one subfolder are one building. Folders named train, val and test fix the split.
    """

    source = "LabelImg"
    tests_whole_folder = True

    @classmethod
    def list_files(cls, root: Path) -> list[Path]:
        files = find_files(root, {*SUFFIXES, ".xml"})
        if not any(path.suffix.lower() == ".xml" for path in files):
            raise InputError(f"{root}: no LabelImg files here (expected pictures with .xml files in PascalVOC format)")
        return files

    @classmethod
    def cut(cls, root: Path, files: list[Path]) -> Iterator[Cuts]:
        pairs, ignored = _pair(files), list[str]()
        top = Path(commonpath([picture.parent for picture, _ in pairs]))

        def cut_pair(pair: tuple[Path, Path]) -> Cuts:
            picture_file, label_file = pair
            folders = picture_file.parent.relative_to(top).parts
            subset = next((_SUBSET_FOLDERS[name.lower()] for name in folders if name.lower() in _SUBSET_FOLDERS), None)
            building = "/".join(name for name in folders if name.lower() not in {*_SUBSET_FOLDERS, *_PICTURE_FOLDERS})
            name = picture_file.relative_to(root).as_posix()
            picture, windows = _read_windows(picture_file, label_file, name, ignored)
            return cut_windows(picture, windows, picture_file.stem, building, subset)

        yield from map_ahead(cut_pair, pairs, "Cutting windows")
        if bare := len(files) - 2 * len(pairs):
            log.info("%s: pictures with no XML file, which are not used: %d", root, bare)
        if ignored:
            counts = ", ".join(f"{name[:40]!r} ({count})" for name, count in Counter(ignored).most_common(8))
            log.info("%s: ignored boxes that are not windows or have no area: %s", root, counts)


def _pair(files: list[Path]) -> list[tuple[Path, Path]]:
    """Each label file with the picture of the same stem whose folder is most like its own."""
    pictures = defaultdict(list)
    for path in files:
        if path.suffix.lower() != ".xml":
            pictures[path.stem.lower()].append(path)
    pairs: dict[Path, Path] = {}
    for label_file in (path for path in files if path.suffix.lower() == ".xml"):
        namesakes = pictures[label_file.stem.lower()]
        if not namesakes:
            raise InputError(f"{label_file}: no picture named {label_file.stem} goes with it")
        distances = [len(set(path.parent.parts) ^ set(label_file.parent.parts)) for path in namesakes]
        nearest, *others = (path for path, far in zip(namesakes, distances, strict=True) if far == min(distances))
        if others:
            raise InputError(f"{label_file}: could belong to {nearest} or to {others[0]}; rename one of them")
        if pairs.setdefault(nearest, label_file) != label_file:
            raise InputError(f"{nearest}: has two label files, {pairs[nearest]} and {label_file}; remove one")
    return list(pairs.items())


def _read_windows(
    picture_file: Path, label_file: Path, name: str, ignored: list[str]
) -> tuple[Image.Image, list[Marked]]:
    """A picture and its windows. The names of its other boxes are added to `ignored`."""
    annotation, picture = read_voc(label_file), read_picture(picture_file)
    annotation.check_size(label_file, picture_file.name, picture.size)
    boxes = [(" ".join(label.lower().split()), box) for label, box in annotation.boxes]
    cells = [box for label, box in boxes if label == "cell" and has_area(box)]
    windows = []
    for position, (label, box) in enumerate(boxes, 1):
        counts = _NAME.fullmatch(label)
        what = f"{label_file}: box {position}, {label[:40]!r},"
        if not counts and re.match(r"\d+\+? ?[x×*]", label):
            raise InputError(f"{what} is not named like 2x3, 3+x2 or 2x2 top=1 arch=0")
        if not has_area(box) or not (counts or label in ("window", "cell")):
            ignored.append(label)
            continue
        check_inside(box, picture, what)
        if label != "cell":
            cell = next((cell for cell in cells if _holds(box, cell)), None)
            try:
                windows.append(Marked(f"{name}#{position}", box, _structure(counts, box, cell) if counts else None))
            except ValueError as error:
                raise InputError(f"{what} cannot be used: {error}") from None
    return picture, windows


def _holds(window: Box, cell: Box) -> bool:
    return window[0] < (cell[0] + cell[2]) / 2 < window[2] and window[1] < (cell[1] + cell[3]) / 2 < window[3]


def _structure(counts: re.Match[str], box: Box, cell: Box | None) -> Structure:
    """The name gives the counts. The cell gives the transom, and a count that the name leaves at "3+"."""

    def count(text: str, axis: int) -> int:
        if not text.endswith("+"):
            return int(text)
        if cell is None:
            raise ValueError(f"{text} needs a box named cell inside it, or the exact count")
        return max(int(text[:-1]), round((box[axis + 2] - box[axis]) / (cell[axis + 2] - cell[axis])))

    rows, cols, transom = count(counts[1], 1), count(counts[2], 0), None
    if rows == 2 and cell:
        in_top_row = cell[1] - box[1] <= box[3] - cell[3]
        transom = ((cell[3] if in_top_row else cell[1]) - box[1]) / (box[3] - box[1])
    return Structure(
        rows, cols, transom, int(counts[3]) if counts[3] else None, counts[4] == "1" if counts[4] else None
    )
