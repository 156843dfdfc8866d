"""The base of the window DataModules, and by itself the built-in rendered data."""

import math
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from muntin.datamodules.augment import random_patches, recolour
from muntin.datamodules.base import BaseDataModule, Batch, Batches
from muntin.datamodules.pool import Part, Pool
from muntin.datamodules.rendered import rendered_store
from muntin.datamodules.splits import TEST, TRAIN, VAL, apart_from, split
from muntin.datamodules.store import LABELS, Cuts, Store, Subset
from muntin.files.cache import digest, files_state
from muntin.files.errors import InputError, require
from muntin.files.words import counted

SOURCES = {"cmp": "CMPDataModule", "lsaa": "LSAADataModule", "labelimg": "LabelImgDataModule"}
RENDERED = "rendered windows"
NEIGHBOURS = 5
"""Unlabelled windows are drawn in runs of this many, so that those of one façade can be compared."""


class WindowDataModule(BaseDataModule):
    """Window patches. By itself it gives rendered ones; a subclass adds a source of photographs.

    A batch holds `image` (n, 3, 64, 64; 0 to 1), `params` (n, 6) and the labels `label`, `rows`, `cols`, `top_cols`,
    `arch` and `transom` (n; NaN where unknown). With unlabelled photographs, a training batch also holds
    `unlabelled` patches, a second view of them with their own colours as `plain`, and each one's `facade`.

    Args:
        root: The source's folder.
        unlabelled: Other sources to take unlabelled windows from: `cmp`, `cmp:DIR`, `lsaa:DIR` or `labelimg:DIR`.
        batch_size: Labelled windows in each device's batch.
        unlabelled_batch_size: Unlabelled windows in each device's batch, if there are photographs.
        rendered_share: The share of the labelled batch that is rendered. With no labelled photographs, all of it is.
        rendered_count: How many windows are rendered for training.
        augment: Mirror, slant and recolour the patches. The random margin around the box is always on.
        epoch_passes: An epoch shows each labelled photograph this many times to each device, within `epoch_steps`.
        epoch_steps: The fewest and the most steps in an epoch.
    """

    source = ""
    has_labels = True
    tests_whole_folder = False
    """Whether `test` scores all that the checkpoint has not seen, where the source names no test pictures."""

    def __init__(
        self,
        root: str | None = None,
        unlabelled: list[str] | None = None,
        batch_size: int = 44,
        unlabelled_batch_size: int = 20,
        rendered_share: float = 0.6,
        rendered_count: int = 30_000,
        augment: bool = True,
        epoch_passes: float = 5.0,
        epoch_steps: tuple[int, int] = (85, 315),
    ) -> None:
        super().__init__()
        require(
            self.source or not root, "--data.root needs a source: add --config cmp.yaml, lsaa.yaml or labelimg.yaml"
        )
        require(batch_size >= 2, "--data.batch_size must be at least 2")
        require(unlabelled_batch_size >= 0, "--data.unlabelled_batch_size cannot be negative")
        require(0 <= rendered_share <= 1, "--data.rendered_share must be from 0 to 1")
        require(1 <= rendered_count <= 10**7, "--data.rendered_count must be from 1 to 10,000,000")
        require(1 <= epoch_steps[0] <= epoch_steps[1], "--data.epoch_steps must be [fewest, most], from 1 up")
        self.save_hyperparameters(logger=False)
        self.root = Path(root).expanduser().absolute() if root else None
        self.hparams["root"] = self.root and str(self.root)
        self.extras = [_parse_source(entry) for entry in unlabelled or []]
        self.batch_size, self.unlabelled_batch_size = batch_size, unlabelled_batch_size
        self.rendered_share, self.rendered_count, self.augment = rendered_share, rendered_count, augment
        self.epoch_passes, self.epoch_steps = epoch_passes, epoch_steps
        self.photographs: list[Part] = []
        self.rendered: list[Part] = []
        self.unlabelled: list[Part] = []
        self.scored: dict[str, Part] = {}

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
        if {"fit": "train", "validate": "val", "test": "test"}[stage] in self.described:
            return
        store = self.open(self.root) if self.source else None
        sides = split(store) if store else np.zeros(0, int)
        if stage == "test":
            self._load_test(store, sides)
            return
        held = self._part(store, store.labelled & (sides == VAL)) if store else None
        self._score("val", held or self._render("val", min(self.rendered_count, 300)))
        if stage == "fit":
            self._load_training(store, sides)

    def _load_training(self, store: Store | None, sides: np.ndarray) -> None:
        unlabelled = []
        if store:
            self.photographs = [part for part in [self._part(store, store.labelled & (sides == TRAIN))] if part]
            require(
                self.photographs or not self.has_labels,
                f"{self.root}: no labelled windows to train on (in LabelImg, name their boxes like 2x3)",
            )
            unlabelled.append(self._part(store, sides == TRAIN))
        for source, root in self.extras:
            other = source.open(root)
            usable = split(other) == TRAIN
            if store:
                usable &= apart_from(other, store.table[sides != TRAIN])
            unlabelled.append(Part(source.source, other, np.flatnonzero(usable)))
        if self.rendered_in_batch:
            self.rendered = [self._render("train", self.rendered_count)]
        if self.rendered_in_batch == self.batch_size:
            self.photographs = []
        if self.unlabelled_batch_size:
            self.unlabelled = [part for part in unlabelled if part]
        described = [_describe(part) for part in (*self.photographs, *self.rendered)]
        described += [_describe(part, "unlabelled") for part in self.unlabelled]
        self.described["train"] = "; ".join(described)

    def _load_test(self, store: Store | None, sides: np.ndarray) -> None:
        if not (store and self.has_labels):
            self._score("test", self._render("test", min(self.rendered_count, 2000)))
            return
        seen = np.isin(store.table["picture"], self.seen)
        seen = np.isin(store.table["group"], store.table["group"][seen])
        whole = self.tests_whole_folder and (store.table["subset"] != TEST).all()
        asked = store.labelled & (whole | (sides == TEST))
        self.left_out = int((asked & seen).sum())
        why = f"the checkpoint was trained or chosen on all {self.left_out}" if self.left_out else "it has none"
        require((asked & ~seen).any(), f"{self.root or self.source}: no labelled windows to test on: {why}")
        self._score("test", self._part(store, asked & ~seen))

    def _part(self, store: Store, mask: np.ndarray) -> Part:
        return Part(self.source, store, np.flatnonzero(mask))

    def _render(self, subset: Subset, count: int) -> Part:
        return Part(RENDERED, rendered_store(subset, count), np.arange(count))

    def _score(self, subset: Subset, part: Part) -> None:
        self.scored[subset], self.described[subset] = part, _describe(part)

    def pictures_used(self) -> np.ndarray:
        parts = (*self.photographs, *self.unlabelled, *([self.scored["val"]] if "val" in self.scored else []))
        used = [part.store.table["picture"][part.indices] for part in parts if part.source != RENDERED]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *used]))

    @property
    def items_a_step(self) -> int:
        return self.batch_size

    @property
    def rendered_in_batch(self) -> int:
        return round(self.batch_size * self.rendered_share) if self.photographs else self.batch_size

    def train_dataloader(self) -> Batches:
        rank, world, device = self.place
        generator, seed = torch.Generator(device), self.seed
        photographs = self.batch_size - self.rendered_in_batch
        draws = [(self.photographs, photographs, 1), (self.rendered, self.rendered_in_batch, 1)]
        draws.append((self.unlabelled, self.unlabelled_batch_size, NEIGHBOURS))
        pools = [(Pool(parts, (seed, i), device, run), count) for i, (parts, count, run) in enumerate(draws) if parts]

        def make(step: int) -> Batch:
            generator.manual_seed(hash((seed, rank, step)))
            taken = [pool.take((step * world + rank) * count, count) for pool, count in pools]
            tiles, labels, facades = (torch.cat(column) for column in zip(*taken, strict=True))
            pictures, boxes = random_patches(tiles, generator, self.augment)
            if self.augment:
                pictures = recolour(pictures, generator)
            n = self.batch_size
            batch = _batch(pictures[:n], boxes[:n], labels[:n])
            if self.unlabelled:
                plain = random_patches(tiles[n:], generator, False)[0] if self.augment else pictures[n:]
                batch |= {"unlabelled": pictures[n:], "plain": plain, "facade": facades[n:]}
            return batch

        steps = math.ceil(self.epoch_passes * sum(map(len, self.photographs)) / max(photographs, 1))
        return self.training_batches(min(max(steps, self.epoch_steps[0]), self.epoch_steps[1]), make)

    def val_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.scored["val"]), lambda places: self.examples("val", places))

    def test_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.scored["test"]), lambda places: self.examples("test", places))

    def examples(self, subset: str, places: np.ndarray) -> Batch:
        """The scoring patches at these places of a subset, with the places as `index`."""
        part = self.scored[subset]
        rows = part.store.table[part.indices[places]]
        pictures = torch.from_numpy(part.store.patches[rows["patch"]]).permute(0, 3, 1, 2) / 255
        boxes, labels = (torch.tensor(rows[column].tolist()).view(len(rows), n) for column, n in _COLUMNS)
        return _batch(pictures, boxes, labels) | {"index": torch.from_numpy(places)}

    def names(self, subset: str) -> list[str]:
        """The name of each scored window: its picture, and its position in the label file."""
        part = self.scored[subset]
        return [part.store.names[index] for index in part.indices]


_COLUMNS = (("box", 4), ("labels", len(LABELS)))


def _batch(pictures: Tensor, boxes: Tensor, labels: Tensor) -> Batch:
    cells = (boxes[:, 2:] - boxes[:, :2]) * labels[:, -2:]
    known = dict(zip(LABELS[:-2], labels.unbind(1), strict=False))
    return known | {"image": pictures, "params": torch.cat([boxes, cells], 1), "label": known["label"].long()}


def _describe(part: Part, kind: str = "labelled") -> str:
    if part.source == RENDERED:
        return f"{len(part):,} {RENDERED}"
    pictures = len(np.unique(part.store.table["picture"][part.indices]))
    return f"{len(part):,} {kind} windows from {counted(pictures, f'{part.source} photograph')}"


def _parse_source(entry: str) -> tuple[type[WindowDataModule], Path | None]:
    name, _, folder = entry.partition(":")
    name = name.lower()
    require(
        name in SOURCES and (folder or name == "cmp"),
        f"--data.unlabelled: {entry!r} is not one of cmp, cmp:DIR, lsaa:DIR or labelimg:DIR",
    )
    source = getattr(import_module(f"muntin.datamodules.{name}"), SOURCES[name])
    return source, Path(folder).expanduser() if folder else None
