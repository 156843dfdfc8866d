"""Street or aerial pictures of buildings, each with a class."""

import logging
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from muntin.datamodules.album import Album
from muntin.datamodules.base import BaseDataModule, Batch, Batches
from muntin.datamodules.held_out import one_side_each, split_groups
from muntin.datamodules.splits import LEFT_OUT, TEST, TRAIN
from muntin.datamodules.store import SUBSETS
from muntin.files.cache import short_hash
from muntin.files.errors import InputError, require
from muntin.files.picture_labels import (
    TABLE,
    UNUSABLE,
    Entry,
    class_name,
    from_folders,
    from_table,
    in_order,
    picture_names,
)
from muntin.files.pictures import read_picture
from muntin.files.survey import PROBLEMS
from muntin.files.tables import plain_name

log = logging.getLogger(__name__)

MAX_CLASSES, FEW = 200, 8


class GSVDataModule(BaseDataModule):
    """Pictures in class folders, or with a label table. Nothing is fetched from Google.

    A batch names its pictures by their row in `album`, as `index`, beside `label`, `building` and, in training,
    `mirrored`. The task reads only those that it has no features of.

    Args:
        root: The folder of pictures.
        labels: A table with `file` and `label`, and maybe `building`, `city`, `split` and `source`. By default it is
            labels.csv in `root`; with none, the folders name the classes.
        label_column: The table's column to learn.
        classes: The labels to use; by default, all.
        unusable: Labels of pictures that show nothing to judge, besides `unusable`. They are not classes.
        positive: The class to screen for. Of two, it is by default the one that the other's name denies, or the rarer.
        model_labels: Also train on labels whose `source` is `model`. They never validate or test.
        split_by: What stays whole on one side of the split.
        test_share: The share of buildings or cities that tests.
        val_share: The share of the rest that validates.
        test_cities: Cities that test, in place of a share.
        fold: Which share tests: from 0 to 4 with a `test_share` of 0.2 is five-fold cross-validation.
        split_seed: Another number gives another split.
        batch_size: Pictures in each device's batch.
    """

    eval_batch_size = 64
    about_root = ("labels", "test_cities")
    album: Album

    def __init__(
        self,
        root: str | None = None,
        labels: str | None = None,
        label_column: str = "label",
        classes: list[str | int] | None = None,
        unusable: list[str | int] | None = None,
        positive: str | int | None = None,
        model_labels: bool = False,
        split_by: Literal["building", "city"] = "building",
        test_share: float = 0.15,
        val_share: float = 0.15,
        test_cities: list[str] | None = None,
        fold: int = 0,
        split_seed: int = 0,
        batch_size: int = 32,
    ) -> None:
        super().__init__()
        require(batch_size >= 2, "--data.batch_size must be at least 2")
        require(0 <= test_share < 1 and 0 < val_share < 1, "--data.test_share and val_share must lie between 0 and 1")
        folds = int(1 / test_share + 1e-6) if test_share else 1
        require(0 <= fold < folds, f"--data.fold must be from 0 to {folds - 1} with this test_share")
        self.save_hyperparameters(logger=False)
        for name, path in (("root", root), ("labels", labels)):
            self.hparams[name] = path and str(Path(path).expanduser().absolute())
        self.batch_size = batch_size
        self.rows: dict[str, np.ndarray] = {}

    def load(self, stage: str) -> None:
        subset = {"fit": "train", "validate": "val", "test": "test"}[stage]
        if subset in self.described:
            return
        require(self.hparams["root"], "this recipe needs pictures: pass --data.root DIR")
        root = Path(self.hparams["root"])
        self.album = Album(root, self._entries(root, stage))
        self.kept = self._usable_rows()
        self._number_classes()
        self.groups = np.full(len(self.album), -1)
        self.groups[self.kept] = self.album.groups(self.kept)
        sides = self._test_sides() if stage == "test" else self._sides()
        classed = self.labels[self.kept] >= 0
        self.rows = {name: self.kept[(sides == side) & classed] for side, name in enumerate(SUBSETS)}
        self.rows[UNUSABLE] = self.kept[(sides == TRAIN) & ~classed]
        for name in {"train": ("train", "val")}.get(subset, (subset,)):
            require(len(self.rows[name]), f"{root}: {self._why_empty(name)}")
            self.described[name] = self._describe(self.rows[name])
        if stage == "fit":
            for number, name in enumerate(self.classes):
                count = len(np.unique(self.groups[self.rows["train"]][self.labels[self.rows["train"]] == number]))
                require(count, f"{root}: no picture of {name} is left to train on; see --data.classes")
                if count < FEW:
                    log.warning("Class %s has too few buildings to be learnt or scored well: %d train", name, count)

    def _entries(self, root: Path, stage: str) -> list[Entry]:
        """The labelled pictures that are asked for."""
        settings, names = self.hparams, picture_names(root)
        table = Path(settings["labels"] or root / TABLE)
        has_table = settings["labels"] or table.is_file() or settings["label_column"] != "label"
        entries = from_table(table, names, settings["label_column"]) if has_table else from_folders(names)
        self.source = table if has_table else root
        found = {entry.label for entry in entries} - {""}
        require(found, f"{self.source}: no labels. Put the pictures in a folder for each class, or add {TABLE}")
        wanted, unusable = ({class_name(str(name)) for name in settings[key] or []} for key in ("classes", "unusable"))
        unknown = ", ".join(sorted((wanted | unusable) - found))
        require(stage != "fit" or not unknown, f"{self.source}: no label {unknown}; it has {_listed(found)}")
        entries = [replace(entry, label=UNUSABLE) if entry.label in unusable else entry for entry in entries]
        entries = [entry for entry in entries if entry.label in (wanted or found) | {UNUSABLE}]
        by_model = sum(entry.by_model for entry in entries)
        if by_model and not (settings["model_labels"] and stage == "fit"):
            log.info("Labels left out because a model gave them: %d", by_model)
            entries = [entry for entry in entries if not entry.by_model]
        require(entries, f"{self.source}: no labels that a person gave")
        return entries

    def _usable_rows(self) -> np.ndarray:
        """All rows but placeholders, and a building's further copies of one file with one label."""
        album = self.album
        first: dict[object, int] = {}
        for row, (entry, digest, problem) in enumerate(zip(album.entries, album.digests, album.problems, strict=True)):
            if PROBLEMS[problem] == "unreadable":
                read_picture(album.root / entry.name)  # For its message.
            if not problem:
                first.setdefault((digest, entry.label, entry.building and entry.site, entry.split, entry.by_model), row)
        grey = np.flatnonzero(album.problems)
        for what, rows in (
            ("Placeholders", grey),
            ("Duplicates", np.setdiff1d(range(len(album)), [*first.values(), *grey])),
        ):
            if len(rows):
                log.info("%s left out: %d, such as %s", what, len(rows), album.entries[rows[0]].name)
        require(first, f"{self.source}: every labelled picture is Street View's grey placeholder")
        return np.array(list(first.values()))

    def _number_classes(self) -> None:
        counts = Counter(self.album.entries[row].label for row in self.kept)
        found = set(counts) - {UNUSABLE}
        if self.classes:
            unknown = found - set(self.classes)
            knows = f"the checkpoint knows {_listed(self.classes)}, not {_listed(unknown)}"
            require(not unknown, f"{self.source}: {knows}; leave that out with --data.classes or --data.unusable")
        else:
            require(len(found) >= 2, f"{self.source}: a classifier needs two classes, and this has {_listed(found)}")
            require(len(found) <= MAX_CLASSES, f"{self.source}: {len(found)} classes is over the limit, {MAX_CLASSES}")
            self.classes = in_order(found)
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.labels = np.array([numbers.get(entry.label, -1) for entry in self.album.entries])
        self.positive = _positive(self.classes, counts, self.hparams["positive"])

    def _sides(self) -> np.ndarray:
        settings, kept = self.hparams, self.kept
        entries = [self.album.entries[row] for row in kept]
        groups, digests = self.groups[kept], self.album.digests[kept]
        stated = np.array([SUBSETS.index(entry.split) if entry.split else LEFT_OUT for entry in entries])
        by_model = np.array([entry.by_model for entry in entries])
        labels, units, keys = self.labels[kept] + 1, groups, [digest.tobytes() for digest in digests]
        if settings["split_by"] == "city" or settings["test_cities"]:
            cities = np.array([plain_name(entry.city) for entry in entries])
            for row in np.flatnonzero(cities == "")[:1]:
                raise InputError(f"{self.source}: {entries[row].name} has no city; give the table a city column")
            if tested := {plain_name(city) for city in settings["test_cities"] or []}:
                require(
                    tested <= set(cities), f"{self.source}: --data.test_cities must be among {_listed(set(cities))}"
                )
                stated = np.where(np.isin(cities, list(tested)), TEST, np.where(stated == TEST, LEFT_OUT, stated))
            if settings["split_by"] == "city":
                labels, units, keys = np.zeros_like(labels), cities, [city.encode() for city in cities]
        order = np.array([short_hash(key + str(settings["split_seed"]).encode()) for key in keys])
        sides, people = np.full(len(kept), TRAIN), ~by_model
        require(people.any(), f"{self.source}: no labels that a person gave, and only those can validate")
        shares = settings["test_share"], settings["val_share"]
        sides[people] = split_groups(
            units[people], labels[people], order[people], stated[people], shares, settings["fold"]
        )
        sides[by_model & (np.isin(units, units[sides > TRAIN]) | (stated > TRAIN))] = LEFT_OUT
        return one_side_each(groups, sides)

    def _test_sides(self) -> np.ndarray:
        """All that the checkpoint has not seen: its own folder's test share, or the whole of another folder.

        Where the source or `test_cities` names the test pictures, only those.
        """
        groups = self.groups[self.kept]
        seen = np.isin(groups, groups[self.album.among(self.kept, self.seen)])
        named = self.hparams["test_cities"] or any(entry.split == "test" for entry in self.album.entries)
        asked = self._sides() == TEST if named else np.ones(len(seen), bool)
        self.left_out = int((asked & seen & (self.labels[self.kept] >= 0)).sum())
        return np.where(asked & ~seen, TEST, LEFT_OUT)

    def _why_empty(self, subset: str) -> str:
        if subset == "test":
            seen = f" (the checkpoint has seen {self.left_out})" * bool(self.left_out)
            return f"no labelled pictures are left to test{seen}; pass other ones with --data.root"
        units = "cities" if self.hparams["split_by"] == "city" else "buildings"
        return f"too few {units} to both train and validate. A folder inside a class's folder counts as one building"

    def _describe(self, rows: np.ndarray) -> str:
        entries = [self.album.entries[row] for row in rows]
        counts = np.bincount(self.labels[rows], minlength=len(self.classes))
        about = [", ".join(f"{name}: {count}" for count, name in zip(counts, self.classes, strict=True))]
        if by_model := sum(entry.by_model for entry in entries):
            about.append(f"{by_model} model-labelled")
        if self.hparams["split_by"] == "city" or self.hparams["test_cities"]:
            about.append(f"in {_listed({entry.city for entry in entries})}")
        buildings = len(np.unique(self.album.buildings[rows]))
        return f"{len(rows)} pictures ({'; '.join(about)}) of {buildings} buildings, from {self.album.root.name}"

    def pictures_used(self) -> np.ndarray:
        return self.album.marks(np.concatenate([self.rows[name] for name in ("train", "val", UNUSABLE)]))

    @property
    def items_a_step(self) -> int:
        return self.batch_size

    def train_dataloader(self) -> Batches:
        """An epoch shows each picture once, on one device. The batches are equally large, to within a picture."""
        (rank, world, _), rows = self.place, self.rows["train"]
        steps = max(1, min(math.ceil(len(rows) / world / self.batch_size), len(rows) // world // 2))
        require(len(rows) >= 2 * world, f"{len(rows)} training pictures are too few for {world} devices")

        def make(step: int) -> Batch:
            rng = np.random.default_rng([self.seed, step // steps])
            mirrored = rng.random(len(rows)) < 0.5
            places = np.array_split(rng.permutation(len(rows))[rank::world], steps)[step % steps]
            return self._batch(rows[places]) | {"mirrored": torch.from_numpy(mirrored[places])}

        return self.training_batches(steps, make)

    def val_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.rows["val"]), lambda places: self._batch(self.rows["val"][places]))

    def test_dataloader(self) -> Batches:
        return self.evaluation_batches(len(self.rows["test"]), lambda places: self._batch(self.rows["test"][places]))

    def _batch(self, rows: np.ndarray) -> Batch:
        columns = {"index": rows, "label": self.labels[rows], "building": self.album.buildings[rows]}
        return {name: torch.from_numpy(column) for name, column in columns.items()}


def _positive(classes: list[str], counts: Counter[str], given: object) -> int | None:
    if given is not None:
        name = class_name(str(given))
        require(name in classes, f"--data.positive must be one of {_listed(classes)}")
        return classes.index(name)
    if len(classes) > 2:
        return None
    denies = [bool(re.fullmatch(r"(no|non|not)(_.*)?|nonsoft.*|0|n|false|neg(ative)?|other", name)) for name in classes]
    return denies.index(False) if sum(denies) == 1 else int(counts[classes[1]] <= counts[classes[0]])


def _listed(names: set[str] | list[str]) -> str:
    ordered = in_order(set(names))
    return ", ".join(ordered[:12]) + f" and {len(ordered) - 12} more" * (len(ordered) > 12) or "none"
