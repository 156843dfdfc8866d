"""The Large Scale Architectural Asset data set: unlabelled windows."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from muntin.datamodules.store import MAX_MARGIN, Cuts, Marked, cut_windows
from muntin.datamodules.windows import WindowDataModule
from muntin.files.errors import InputError, first_problem
from muntin.files.parallel import map_ahead
from muntin.files.pictures import check_inside, find_files, has_area, read_picture
from muntin.files.tables import read_table

MAX_DETECTION_BYTES = 2**30


class _Detection(BaseModel):
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class LSAADataModule(WindowDataModule):
    """LSAA's windows, as its download scripts lay them out. They have no labels, so rendered windows give those.

    Ready-cut patches in `data/Windows` are used if there are any; otherwise they are cut from `data/Facades`.
    """

    source = "LSAA"
    has_labels = False

    @classmethod
    def list_files(cls, root: Path) -> list[Path]:
        notes = root / "annotations" / "window"
        table = next((path for name in ("filtered", "all") if (path := notes / f"window_{name}.csv").is_file()), None)
        if table is None:
            raise InputError(f"{root}: not LSAA's folder (expected annotations/window/window_filtered.csv in it)")
        for folder, boxes in (("Windows", []), ("Facades", [notes / "window_detection.json"])):
            if (root / "data" / folder).is_dir() and (pictures := find_files(root / "data" / folder)):
                return [table, *boxes, *pictures]
        raise InputError(f"{root}: no pictures in data/Windows or data/Facades")

    @classmethod
    def cut(cls, root: Path, files: list[Path]) -> Iterator[Cuts]:
        detections = _read_detections(files[1]) if files[1].suffix == ".json" else None
        on_disk = {path.name: path for path in files}
        listed: dict[tuple[Path, str, str], dict[str, None]] = defaultdict(dict)
        missing = 0
        for name, facade, building in read_table(files[0], ("name", "facade_name", "building")):
            path = on_disk.get(name if detections is None else facade)
            if path is None or (detections is not None and name not in detections):
                missing += 1
            else:
                listed[path, facade, building or facade][name] = None
        if not listed:
            raise InputError(f"{files[0]}: none of the windows that it lists is under {root / 'data'}")
        if missing:
            logging.getLogger(__name__).info("%s: %d listed windows are not on disk, and are skipped", root, missing)

        def cut_picture(key: tuple[Path, str, str]) -> Cuts:
            path, facade, building = key
            picture, windows = read_picture(path), []
            for name in listed[key]:
                if detections is None:
                    edge = MAX_MARGIN / (1 + 2 * MAX_MARGIN)
                    x, y = picture.width * edge, picture.height * edge
                    w, h = picture.width - 2 * x, picture.height - 2 * y
                else:
                    x, y, w, h = detections[name].box
                if has_area(box := (x, y, x + w, y + h)):
                    check_inside(box, picture, f"{path}: window {name}")
                    windows.append(Marked(name, box))
            return cut_windows(picture, windows, Path(facade).stem, building)

        return map_ahead(cut_picture, list(listed), "Cutting LSAA's windows")


def _read_detections(path: Path) -> dict[str, _Detection]:
    if path.stat().st_size > MAX_DETECTION_BYTES:
        raise InputError(f"{path}: over the limit of 1 GiB")
    try:
        return TypeAdapter(dict[str, _Detection]).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
