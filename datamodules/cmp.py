"""The CMP Facade Database (Tyleček and Šára, GCPR 2013), with this project's model-labelled window structures."""

import logging
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pooch
import shapely

from muntin.datamodules.store import Cuts, Marked, Subset, cut_windows
from muntin.datamodules.windows import WindowDataModule
from muntin.files.cache import cached_folder
from muntin.files.errors import InputError
from muntin.files.parallel import map_ahead
from muntin.files.pictures import Box, check_inside, find_files, has_area, read_picture
from muntin.files.tables import read_table
from muntin.files.xml import number, read_xml
from muntin.grammar.structure import Structure

URL = "https://cmp.felk.cvut.cz/~tylecr1/facade/CMP_facade_DB_base.zip"
LABEL_FILE = Path(__file__).with_name("cmp_window_labels.csv")
MAX_UNPACKED = 2**30
SHUTTERED = 0.85
"""A window is shuttered if CMP's boxes of blinds cover this much of it."""


class CMPDataModule(WindowDataModule):
    """CMP's façades. With no `root`, the base set is downloaded and cached.

    Façades are split by number: multiples of 5 test, those ending in 3 validate, and the rest train.
    """

    source = "CMP"

    @classmethod
    def default_root(cls) -> Path:
        return cached_folder("cmp", "base", _download)

    @classmethod
    def list_files(cls, root: Path) -> list[Path]:
        files = [path for path in find_files(root, {".jpg", ".xml"}) if re.fullmatch(r"cmp_[bx]\d+", path.stem.lower())]
        if not files:
            raise InputError(f"{root}: no CMP façades here (expected files such as base/cmp_b0001.jpg and .xml)")
        return [*files, LABEL_FILE]

    @classmethod
    def cut(cls, root: Path, files: list[Path]) -> Iterator[Cuts]:
        pictures = {path.stem.lower(): path for path in files if path.suffix.lower() == ".jpg"}
        boxes = {path.stem.lower(): path for path in files if path.suffix.lower() == ".xml"}
        for stem in sorted(pictures.keys() ^ boxes.keys()):
            missing = "XML file of boxes" if stem in pictures else "JPEG picture"
            raise InputError(f"{pictures.get(stem) or boxes[stem]}: its {missing} is missing")
        return map_ahead(lambda stem: _facade(pictures[stem], boxes[stem]), sorted(pictures), "Cutting CMP's windows")


def _facade(picture_file: Path, box_file: Path) -> Cuts:
    name, picture = picture_file.stem.lower(), read_picture(picture_file)
    objects = read_xml(box_file, rootless=True).findall("object")
    if not objects:
        raise InputError(f"{box_file}: no <object> elements, so not one of CMP's files")
    boxes: dict[str, dict[int, Box]] = {"window": {}, "blind": {}}
    for position, element in enumerate(objects):
        if (kind := element.findtext("labelname", "").strip()) not in boxes:
            continue
        # CMP's x runs down the picture, and its y across.
        down, across = (
            sorted(number(box_file, value.text, f"{tag} of object {position}") for value in element.iter(tag))
            for tag in "xy"
        )
        if len(down) != 2 or len(across) != 2:
            raise InputError(f"{box_file}: object {position} needs two x and two y values")
        box = (across[0] * picture.width, down[0] * picture.height, across[1] * picture.width, down[1] * picture.height)
        if has_area(box):
            boxes[kind][position] = box
    blinds, windows = shapely.union_all([shapely.box(*box) for box in boxes["blind"].values()]), []
    for position, box in boxes["window"].items():
        check_inside(box, picture, f"{box_file}: object {position}")
        shuttered = (shapely.box(*box) & blinds).area > SHUTTERED * shapely.box(*box).area
        windows.append(Marked(f"{name}#{position}", box, _labels().get((name, position)), shuttered))
    return cut_windows(picture, windows, name, subset=_subset(name))


def _subset(name: str) -> Subset:
    serial = int(name[5:])
    return "test" if serial % 5 == 0 else "val" if serial % 10 == 3 else "train"


@cache
def _labels() -> dict[tuple[str, int], Structure]:
    columns = ("facade", "object", "rows", "cols", "transom", "top_cols", "arch")
    return {
        (facade, int(position)): Structure(
            int(rows),
            int(cols),
            float(transom) if transom else None,
            int(top_cols) if top_cols else None,
            arch == "1" if arch else None,
        )
        for facade, position, rows, cols, transom, top_cols, arch in read_table(LABEL_FILE, columns)
    }


def _download(folder: Path) -> None:
    logging.getLogger(__name__).info("Downloading %s", URL)
    archive = folder / "cmp.zip"
    try:
        pooch.HTTPDownloader(progressbar=True, timeout=30)(URL, str(archive), None)
        with zipfile.ZipFile(archive) as packed:
            if sum(member.file_size for member in packed.infolist()) > MAX_UNPACKED:
                raise zipfile.BadZipFile("it unpacks to over 1 GiB")
            packed.extractall(folder)
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{URL}: the download failed ({type(error).__name__}). Fetch and unpack it, and pass --data.root FOLDER"
        ) from None
    archive.unlink()
