"""Finding an export in a folder or a zip, and the photos that go with it."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from muntin.files.cache import cached_folder, digest, files_state
from muntin.files.cvat.coco import read_coco
from muntin.files.cvat.for_images import read_for_images
from muntin.files.cvat.frames import Export, Frame
from muntin.files.cvat.segmentation_mask import LABEL_FOLDERS, read_segmentation_mask
from muntin.files.errors import InputError, require
from muntin.files.picture_labels import Finder
from muntin.files.pictures import SUFFIXES, find_files

MAX_MEMBERS, MAX_UNPACKED, MAX_GROWTH = 500_000, 2**36, 100


def read_export(root: Path, photos: Path | None = None) -> tuple[Export, list[Path | None]]:
    """The export in a folder, a zip or an annotation file, and each frame's photo if it is found.

    Photos are looked for under `photos`, or else wherever the export is.
    """
    require(root.exists(), f"{root}: no such file or folder")
    place = _unzipped(root)
    if place.is_dir():
        export = _read_folder(place, root)
    else:
        export = _read(place.suffix.lower(), [place])
        place = place.parents[place.parent.name.lower() == "annotations"]
    place = _unzipped(photos) if photos else place
    names = [path.relative_to(place) for path in find_files(place)]
    finder = Finder([name.as_posix() for name in names if not {*map(str.lower, name.parts[:-1])} & {*LABEL_FOLDERS}])
    return export, [place / name if (name := _find(finder, frame)) else None for frame in export.frames]


def _find(finder: Finder, frame: Frame) -> str | None:
    path = PurePosixPath(frame.name.replace("\\", "/"))
    bare = str(path.with_suffix("")) if path.suffix.lower() in SUFFIXES else frame.name
    # A name can recur across subsets, and the listed suffix need not be the stored one.
    tries = [f"{folder}{name}" for name in (frame.name, bare) for folder in (f"images/{frame.subset}/", "")]
    return next(filter(None, (finder.find(name, frame.sources[0]) for name in tries)), None)


def _read(suffix: str, paths: list[Path]) -> Export:
    require(suffix in (".txt", ".xml", ".json"), f"{paths[0]}: not a CVAT export (a folder, .zip, .xml or .json)")
    if suffix == ".txt":
        return read_segmentation_mask(paths[0])
    return read_for_images(paths) if suffix == ".xml" else read_coco(paths)


def _read_folder(folder: Path, root: Path) -> Export:
    exports: dict[tuple[Path, str], list[Path]] = {}
    for path in find_files(folder, {".txt", ".xml", ".json"}):
        name, suffix = path.name.lower(), path.suffix.lower()
        if name == "labelmap.txt" or suffix == ".xml" or (suffix == ".json" and name.startswith("instances")):
            exports.setdefault((path.parent, suffix), []).append(path)
    require(exports, f"{root}: no CVAT export here (no labelmap.txt, annotations.xml or instances_*.json)")
    listed = " and ".join(str(paths[0].relative_to(folder)) for paths in list(exports.values())[:3])
    require(len(exports) == 1, f"{root}: holds several exports ({listed}); name one of them")
    (((_, suffix), paths),) = exports.items()
    return _read(suffix, paths)


def _unzipped(path: Path) -> Path:
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path

    def unpack(folder: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                limit = min(max(2**30, MAX_GROWTH * path.stat().st_size), MAX_UNPACKED)
                members = archive.infolist()
                small = len(members) <= MAX_MEMBERS and sum(member.file_size for member in members) <= limit
                require(small, f"{path}: unpacks to over the limit of {limit >> 30} GiB or {MAX_MEMBERS:,} files")
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise InputError(f"{path}: cannot unpack it ({error})") from None

    return cached_folder(f"unzipped/{digest(str(path.resolve()))}", files_state([path]), unpack)
