"""Photos that were labelled in CVAT."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from muntin.datamodules.cubes import CubeDataModule
from muntin.datamodules.held_out import split_groups
from muntin.datamodules.mask_store import NO_SIGHTINGS, Example, MaskStore
from muntin.datamodules.splits import LEFT_OUT, TEST, TRAIN, VAL, linked
from muntin.datamodules.store import SUBSETS
from muntin.files.cache import digest, files_state, short_hash
from muntin.files.cvat import coco, for_images, frames, segmentation_mask
from muntin.files.cvat.export import read_export
from muntin.files.cvat.frames import Frame, Labels
from muntin.files.errors import InputError, require
from muntin.files.masks import IGNORE, background_of, to_square
from muntin.files.parallel import map_ahead
from muntin.files.pictures import read_picture
from muntin.files.words import counted
from muntin.grammar.house import CLASSES

log = logging.getLogger(__name__)

SIDES = {"train": TRAIN, "training": TRAIN, "val": VAL, "valid": VAL, "validation": VAL, "test": TEST, "testing": TEST}
ANGLES = "|".join(map(str, range(0, 361, 15)))
ARRANGEMENT = rf"^(.*?)[-_ /]0{{0,2}}(?:{ANGLES}) ?(?:°|deg)?$"
"""A name such as h1_a03_030 or house1/90deg ends in the angle of the view."""


class CVATDataModule(CubeDataModule):
    """A CVAT export with any classes: "CVAT for images 1.1", "Segmentation mask 1.1" or "COCO 1.0".

    Subsets named train, val and test are kept. Otherwise whole arrangements are held out, before any augmentation.

    Args:
        root: The export: a zip, its folder, or its annotation file.
        photos: A folder or zip with the photos, if they did not come with the export.
        arrangement: A regular expression for a photo's name without its suffix. Photos for which its first group is
            the same stay on one side of the split. By default, those that differ only in a final angle (_030).
        keep_empty: Count a photo with no shapes as all background. By default it is taken as not yet labelled.
        test_share: Of the arrangements, the share that tests.
        val_share: Of the rest, the share that validates.
    """

    about_root = ("photos", "arrangement")

    def __init__(
        self,
        root: str | None = None,
        photos: str | None = None,
        arrangement: str | None = None,
        keep_empty: bool = False,
        test_share: float = 0.15,
        val_share: float = 0.15,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require(0 <= test_share < 1 and 0 < val_share < 1, "--data.test_share and val_share must lie between 0 and 1")
        try:
            self._pattern = re.compile(arrangement or ARRANGEMENT, re.IGNORECASE)
        except re.error as error:
            raise InputError(f"--data.arrangement is not a regular expression ({error})") from None
        require(self._pattern.groups, "--data.arrangement needs a group in brackets, such as '(.*)_'")
        self.save_hyperparameters(logger=False)
        for name, path in (("root", root), ("photos", photos)):
            self.hparams[name] = path and str(Path(path).expanduser().absolute())
        self.settings = self.hparams
        self.rows: dict[str, np.ndarray] = {}

    def load(self, stage: str) -> None:
        subsets = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}[stage]
        if subsets[0] in self.described:
            return
        require(self.settings.root, "cvat.yaml needs an export: pass --data.root with its zip, folder or file")
        self.root = Path(self.settings.root)
        self._read()
        sides = self._sides(stage)
        for subset in subsets:
            self.rows[subset] = rows = np.flatnonzero(sides == SUBSETS.index(subset))
            few = f"{counted(len(set(self.groups)), 'arrangement')} cannot fill {subset} too; label more"
            seen = "the checkpoint was trained or chosen on all of its photos"
            require(len(rows), f"{self.root}: {seen if self.left_out else few}")
            counts = f"{counted(len(rows), 'picture')} of {counted(len(set(self.groups[rows])), 'arrangement')}"
            self.described[subset] = f"{counts} from the CVAT export {self.root.name}"
        if stage == "fit":
            self._prepare_training(sides)

    def _prepare_training(self, sides: np.ndarray) -> None:
        self.stores = {subset: self._store(subset) for subset in ("train", "val")}
        rendered = min(round(self.settings.rendered_share * self.settings.batch_size), self.settings.batch_size - 1)
        if rendered and self.rendered_classes() is not None:
            self.described["train"] += f", and {self.add_renders(rendered)}"
        elif rendered:
            log.info("No rendered pictures are mixed in, since the classes are not %s", ", ".join(CLASSES))
        if TEST not in sides:
            log.info("No photo is held out for a test, so `test` will need another export")
        if len(set(self.groups)) == len(self.groups):
            log.info("The names show no two views of one arrangement. If there are some, set --data.arrangement")
        if overlapping := sum(store.columns["overlaps"].sum() for store in self.stores.values()):
            log.info("In %d photos, shapes of two classes overlap at one z-order; the later one wins", overlapping)

    def _read(self) -> None:
        export, found = read_export(self.root, self.settings.photos and Path(self.settings.photos))
        self._use_classes(export.classes)
        kept = [row for row, frame in enumerate(export.frames) if frame.paint or self.settings.keep_empty]
        require(kept and len(self.classes) > 1, f"{self.root}: no photo has a polygon, box, ellipse or mask")
        if lost := [export.frames[row].name for row in kept if not found[row]]:
            advice = "; name the photos' folder with --data.photos" * (len(lost) == len(kept))
            raise InputError(f"{self.root}: cannot find {counted(len(lost), 'photo')}, such as {lost[0]}{advice}")
        export.notes["photos with no shapes are left out, as not yet labelled"] = len(export.frames) - len(kept)
        for note, count in (+export.notes).items():
            log.info("%s: %s (%d)", self.root.name, note, count)
        self.frames, self.paths = [export.frames[row] for row in kept], [path for row in kept if (path := found[row])]
        self.digests = np.fromiter(map_ahead(lambda path: short_hash(path.read_bytes()), self.paths, None), np.int64)
        self.groups = linked(np.array(list(map(self._arrangement, self.frames, self.paths, strict=True))), self.digests)

    def _use_classes(self, names: list[str]) -> None:
        """Number the export's classes as the checkpoint does, if there is one."""
        self.classes = self.classes or names
        unknown = [name for name in names if name not in self.classes]
        require(not unknown, f"{self.root}: the checkpoint has no class {', '.join(unknown[:5])}")
        self._places = np.full(IGNORE + 1, IGNORE, np.uint8)
        self._places[: len(names)] = [self.classes.index(name) for name in names]
        self._background = self._places[background_of(names)]

    def _arrangement(self, frame: Frame, photo: Path) -> str:
        found = self._pattern.search(str(PurePosixPath(frame.name).with_name(photo.stem)))
        return f"named {found[1]}" if found else f"alone {photo}"

    def _sides(self, stage: str) -> np.ndarray:
        stated = np.array([SIDES.get(frame.subset.lower(), LEFT_OUT) for frame in self.frames])
        shares = (self.settings.test_share, self.settings.val_share)
        sides = split_groups(self.groups, np.zeros_like(stated), self.digests, stated, shares, 0)
        if stage == "test":
            sides = sides if TEST in stated else np.full_like(sides, TEST)
            known = np.isin(self.groups, self.groups[np.isin(self.digests, self.seen)]) & (sides == TEST)
            self.left_out, sides[known] = int(known.sum()), LEFT_OUT
        elif straddling := (sides == LEFT_OUT).sum():
            log.info("%d photos are left out, since their arrangement is also in a more held-out subset", straddling)
        return sides

    def _labelled(self, row: int) -> tuple[Image.Image, Labels]:
        """A photo, perhaps decoded smaller, and its labels at full size."""
        frame = self.frames[row]
        picture = read_picture(self.paths[row], 2 * self.stored)
        size = picture.info["size"]
        if not frame.paint:
            return picture, Labels(np.full(size[::-1], self._background), np.zeros(size[::-1], np.int32))
        labels = frame.paint(size)
        return picture, Labels(self._places[labels.classes], labels.objects, labels.overlaps)

    def _store(self, subset: str) -> MaskStore:
        rows, shape = self.rows[subset], (self.stored, self.settings.stretch)

        def square(row: int) -> Example:
            picture, labels = self._labelled(row)
            mask = to_square(Image.fromarray(labels.classes), *shape, IGNORE)
            objects = None if labels.objects is None else to_square(Image.fromarray(labels.objects), *shape, 0)
            found = {"image": to_square(picture, *shape), "mask": mask, "objects": _numbered(objects, mask)}
            return found | {"sightings": NO_SIGHTINGS, "overlaps": labels.overlaps}

        def make() -> Iterator[Example]:
            return map_ahead(square, rows.tolist(), f"Reading the {subset} photos")

        sources = sorted({path for row in rows for path in (self.paths[row], *self.frames[row].sources)})
        state = (files_state(sources), rows.tolist(), self.classes, shape)
        code = (CVATDataModule, to_square, read_picture, coco, for_images, frames, segmentation_mask)
        name = digest(str(self.root), [str(self.paths[row]) for row in rows], shape, self.classes)
        return MaskStore(f"cvat-{name}", state, self.stored, code, make)

    def pictures_used(self) -> np.ndarray:
        return np.asarray(self.digests[np.concatenate([self.rows["train"], self.rows["val"]])])

    def names(self, subset: str) -> list[str]:
        return [self.frames[row].name for row in self.rows[subset]]

    def example(self, subset: str, index: int) -> tuple[Image.Image, np.ndarray, np.ndarray]:
        """During a fit, the stored copy. The commands `validate` and `test` score at the photo's size."""
        if subset in self.stores:
            found = {key: value[0] for key, value in self.stores[subset].take(np.array([index])).items()}
            return Image.fromarray(found["image"]), found["mask"], found["objects"]
        picture, labels = self._labelled(self.rows[subset][index])
        return picture, labels.classes, _numbered(labels.objects, labels.classes)


def _numbered(objects: np.ndarray | None, mask: np.ndarray) -> np.ndarray:
    """Objects as bytes counted from 1, with IGNORE where they are unknown or too many."""
    if objects is None:
        return np.full_like(mask, IGNORE)
    present = np.zeros(objects.max() + 1, np.int32)
    present[objects], present[0] = 1, 0
    return np.where(mask == IGNORE, IGNORE, present.cumsum().clip(max=IGNORE).astype(np.uint8)[objects])
