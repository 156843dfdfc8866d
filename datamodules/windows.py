"""The base of the window DataModules, and by itself the built-in rendered data."""

import math
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from muntin.datamodules.base import BaseDataModule, Batches
from muntin.datamodules.crops import CropFeed
from muntin.datamodules.patches import PatchFeed
from muntin.datamodules.pool import Part
from muntin.datamodules.splits import TEST, TRAIN, VAL, apart_from, few_labels, split
from muntin.datamodules.store import Cuts, Store, Subset
from muntin.files.cache import digest, files_state
from muntin.files.errors import InputError, require

SOURCES = {"cmp": "CMPDataModule", "lsaa": "LSAADataModule", "labelimg": "LabelImgDataModule"}


class WindowDataModule(BaseDataModule):
    """Windows. By itself it gives rendered ones; a subclass adds a source of photographs.

    Its `feed` makes the batches: patches for a reader, or with `crop`, parts of façades for a detector.

    Args:
        root: The source's folder.
        unlabelled: Other sources to take unlabelled windows from: `cmp`, `cmp:DIR`, `lsaa:DIR` or `labelimg:DIR`.
        labels_per_type: Keep only this many labels of each type, validation's included. The rest become unlabelled.
        label_seed: Which labels those are.
        batch_size: Labelled windows in each device's batch.
        unlabelled_batch_size: Unlabelled windows in each device's batch, if there are photographs.
        rendered_share: The share of the labelled batch that is rendered. With no labelled photographs, all of it is.
        rendered_count: How many windows are rendered for training.
        augment: Mirror, slant and recolour the patches. The random margin around the box is always on.
        epoch_passes: An epoch shows each device each labelled photograph this many times, and each unlabelled one
            once, as far as `epoch_steps` allows.
        epoch_steps: The fewest and the most steps in an epoch.
        hardship: The share of windows that may get a railing, a tree, a slanted view, a cover or coarse pixels.
            Above 0, rendered windows vary more, and a batch also holds illegible ones.
        crop: For a detector: the side of the squares that are cut from façades. The counts are then of façades.
    """

    source = ""
    has_labels = True
    tests_whole_folder = False
    """Whether `test` scores all that the checkpoint has not seen, where the source names no test pictures."""

    def __init__(
        self,
        root: str | None = None,
        unlabelled: list[str] | None = None,
        labels_per_type: int | None = None,
        label_seed: int = 0,
        batch_size: int = 32,
        unlabelled_batch_size: int = 30,
        rendered_share: float = 0.8,
        rendered_count: int = 30_000,
        augment: bool = True,
        epoch_passes: float = 5.0,
        epoch_steps: tuple[int, int] = (85, 250),
        hardship: float = 0.0,
        crop: int | None = None,
    ) -> None:
        super().__init__()
        require(
            self.source or not root, "--data.root needs a source: add --config cmp.yaml, lsaa.yaml or labelimg.yaml"
        )
        require(labels_per_type is None or labels_per_type >= 2, "--data.labels_per_type must be at least 2")
        require(not (labels_per_type and crop), "--data.labels_per_type is for a window reader, not the detector")
        require(label_seed >= 0, "--data.label_seed cannot be negative")
        require(batch_size >= 2, "--data.batch_size must be at least 2")
        require(unlabelled_batch_size >= 0, "--data.unlabelled_batch_size cannot be negative")
        require(0 <= rendered_share <= 1, "--data.rendered_share must be from 0 to 1")
        require(1 <= rendered_count <= 10**7, "--data.rendered_count must be from 1 to 10,000,000")
        require(1 <= epoch_steps[0] <= epoch_steps[1], "--data.epoch_steps must be [fewest, most], from 1 up")
        require(0 <= hardship <= 1, "--data.hardship must be from 0 to 1")
        require(crop is None or (64 <= crop <= 2048 and crop % 32 == 0), "--data.crop must be 64, 96, ... or 2048")
        require(self.has_labels or not crop, f"{self.source} has no boxes that people drew, so it trains no detector")
        self.save_hyperparameters(logger=False)
        self.root = Path(root).expanduser().absolute() if root else None
        self.hparams["root"] = self.root and str(self.root)
        self.extras = [_parse_source(entry) for entry in unlabelled or []]
        self.settings: Any = self.hparams
        self.feed: PatchFeed | CropFeed = (CropFeed if crop else PatchFeed)(self.settings)
        self.eval_batch_size = 1 if crop else self.eval_batch_size

    @classmethod
    def default_root(cls) -> Path:
        """The folder to read when none is given."""
        raise InputError(f"{cls.source} needs its folder: pass --data.root DIR")

    @classmethod
    def list_files(cls, root: Path) -> list[Path]:
        """Every file that the source's windows depend on. The cache is made again when one of them changes."""
        raise NotImplementedError

    @classmethod
    def cut(cls, root: Path, files: list[Path]) -> Iterator[Cuts]:
        """Each picture's windows."""
        raise NotImplementedError

    @classmethod
    def open(cls, root: Path | None) -> Store:
        """The source's windows, from the cache."""
        root = (root or cls.default_root()).resolve()
        require(root.is_dir(), f"{root}: no such folder")
        files = cls.list_files(root)
        name = f"{cls.source.lower()}-{digest(str(root))}"
        store = Store.cached(name, files_state(files), [cls], lambda: cls.cut(root, files))
        require(len(store.table), f"{root}: no window boxes found (in LabelImg, name them like 2x3, or window)")
        return store

    def load(self, stage: str) -> None:
        subset: Subset = "test" if stage == "test" else "val"
        if ("train" if stage == "fit" else subset) in self.described:
            return
        store = self.open(self.root) if self.source else None
        sides = split(store, self.feed.labelled(store)) if store else np.zeros(0, int)
        held = None
        if store and subset == "val":
            held = self._part(store, self.labels_kept(store, sides) & (sides == VAL))
        elif store and self.has_labels:
            held = self._unseen_test_part(store, sides)
        self.described[subset] = self.feed.score_on(subset, held)
        if stage == "fit":
            self._load_training(store, sides)

    def labels_kept(self, store: Store, sides: np.ndarray) -> np.ndarray:
        """A mask of the labels that a fit may use."""
        if count := self.settings.labels_per_type:
            return few_labels(store.table["labels"][:, 0], sides, count, self.settings.label_seed)
        return self.feed.labelled(store)

    def _load_training(self, store: Store | None, sides: np.ndarray) -> None:
        labelled, unlabelled = None, []
        if store:
            labelled = self._part(store, self.labels_kept(store, sides) & (sides == TRAIN))
            require(
                labelled or not self.has_labels,
                f"{self.root}: no labelled windows to train on (in LabelImg, name their boxes like 2x3)",
            )
            unlabelled.append(self._part(store, sides == TRAIN))
        for source, root in self.extras:
            other = source.open(root)
            usable = split(other) == TRAIN
            if store:
                usable &= apart_from(other, store.table[sides != TRAIN])
            unlabelled.append(Part(source.source, other, np.flatnonzero(usable)))
        self.described["train"] = self.feed.train_on(labelled, [part for part in unlabelled if part])

    def _unseen_test_part(self, store: Store, sides: np.ndarray) -> Part:
        seen = np.isin(store.table["picture"], self.seen)
        seen = np.isin(store.table["group"], store.table["group"][seen])
        whole = self.tests_whole_folder and (store.table["subset"] != TEST).all()
        asked = self.feed.labelled(store) & (whole | (sides == TEST))
        self.left_out = int((asked & seen).sum())
        why = f"the checkpoint was trained or chosen on all {self.left_out}" if self.left_out else "it has none"
        require((asked & ~seen).any(), f"{self.root or self.source}: no labelled windows to test on: {why}")
        return self._part(store, asked & ~seen)

    def _part(self, store: Store, mask: np.ndarray) -> Part:
        return Part(self.source, store, np.flatnonzero(mask))

    def pictures_used(self) -> np.ndarray:
        used = [part.store.table["picture"][part.indices] for part in self.feed.photographs_used()]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *used]))

    @property
    def items_a_step(self) -> int:
        return int(self.settings.batch_size)

    def train_dataloader(self) -> Batches:
        steps, (fewest, most) = math.ceil(self.feed.steps_an_epoch()), self.settings.epoch_steps
        return self.training_batches(min(max(steps, fewest), most), self.feed.training_batches(self.seed, *self.place))

    def val_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.feed.names("val")), partial(self.feed.examples, "val"))

    def test_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.feed.names("test")), partial(self.feed.examples, "test"))


def _parse_source(entry: str) -> tuple[type[WindowDataModule], Path | None]:
    name, _, folder = entry.partition(":")
    name = name.lower()
    require(
        name in SOURCES and (folder or name == "cmp"),
        f"--data.unlabelled: {entry!r} is not one of cmp, cmp:DIR, lsaa:DIR or labelimg:DIR",
    )
    source = getattr(import_module(f"muntin.datamodules.{name}"), SOURCES[name])
    return source, Path(folder).expanduser() if folder else None
