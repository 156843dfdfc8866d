"""Batches of window patches, for a reader."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from muntin.datamodules.augment import random_patches, recolour
from muntin.datamodules.base import Batch
from muntin.datamodules.hardship import Hardship
from muntin.datamodules.pool import Part, Pool
from muntin.datamodules.rendered import rendered_store
from muntin.datamodules.store import LABELS, Store, Subset

RENDERED = "rendered windows"
NEIGHBOURS = 5
"""Unlabelled windows are drawn in runs of this many, so that alike ones of a façade can be compared."""

_COLUMNS = (("box", 4), ("labels", len(LABELS)))


class PatchFeed:
    """Makes batches to a `WindowDataModule`'s settings.

    A batch holds `image` (n, 3, 64, 64; 0 to 1), `params` (n, 6) and the labels `label`, `rows`, `cols`, `top_cols`,
    `arch` and `transom` (n; NaN where unknown). With unlabelled photographs, a training batch also holds
    `unlabelled` patches, a second view of them with their own colours as `plain`, and each one's `facade` and
    `log_size`. With hardship it holds some `illegible` ones.
    """

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.photographs: list[Part] = []
        self.rendered: list[Part] = []
        self.unlabelled: list[Part] = []
        self.shuttered: list[Part] = []
        self.scored: dict[str, Part] = {}

    def labelled(self, store: Store) -> np.ndarray:
        return store.labelled

    def score_on(self, subset: Subset, part: Part | None) -> str:
        """Take these windows for a subset, or else rendered ones, and describe them."""
        most = 300 if subset == "val" else 2000
        self.scored[subset] = part or _render(subset, min(self.settings.rendered_count, most), False)
        return _describe(self.scored[subset])

    def train_on(self, labelled: Part | None, unlabelled: list[Part]) -> str:
        """Take these windows for training, beside rendered ones, and describe them."""
        settings = self.settings
        self.photographs = [labelled] if labelled else []
        if self.rendered_in_batch:
            self.rendered = [_render("train", settings.rendered_count, bool(settings.hardship))]
        if self.rendered_in_batch == settings.batch_size:
            self.photographs = []
        if settings.hardship:  # No answer is right for these.
            self.shuttered, unlabelled = (
                [some for part in unlabelled if (some := part.where("shuttered", closed))] for closed in (True, False)
            )
        self.unlabelled = [part.by_shape() for part in unlabelled] if settings.unlabelled_batch_size else []
        described = [_describe(part) for part in (*self.photographs, *self.rendered)]
        described += [part.describe("unlabelled") for part in self.unlabelled]
        return "; ".join(described + [part.describe("shuttered") for part in self.shuttered])

    def photographs_used(self) -> list[Part]:
        parts = (
            *self.photographs,
            *self.unlabelled,
            *self.shuttered,
            *([self.scored["val"]] if "val" in self.scored else []),
        )
        return [part for part in parts if part.source != RENDERED]

    @property
    def rendered_in_batch(self) -> int:
        return round(self.settings.batch_size * (self.settings.rendered_share if self.photographs else 1))

    def steps_an_epoch(self) -> float:
        """Enough for `epoch_passes` over the labelled photographs, and for one over the unlabelled ones."""
        settings, labelled, unlabelled = self.settings, *(sum(map(len, p)) for p in (self.photographs, self.unlabelled))
        passes = settings.epoch_passes * labelled / max(settings.batch_size - self.rendered_in_batch, 1)
        return float(max(passes, unlabelled / max(settings.unlabelled_batch_size, 1)))

    def training_batches(self, seed: int, rank: int, world: int, device: torch.device) -> Callable[[int], Batch]:
        """What makes each step's batch."""
        settings, generator, n = self.settings, torch.Generator(device), self.settings.batch_size
        draws = [(self.photographs, n - self.rendered_in_batch, 1), (self.rendered, self.rendered_in_batch, 1)]
        draws.append((self.unlabelled, settings.unlabelled_batch_size, NEIGHBOURS))
        pools = [(Pool(parts, (seed, i), device, run), count) for i, (parts, count, run) in enumerate(draws) if parts]
        layers = min(settings.rendered_count, 3000)
        hardship = Hardship(settings.hardship, layers, generator) if settings.hardship else None
        shuttered, few = Pool(self.shuttered, (seed, 3), device) if self.shuttered else None, n // 20 + 1

        def make(step: int) -> Batch:
            generator.manual_seed(hash((seed, rank, step)))
            taken = [pool.take((step * world + rank) * count, count) for pool, count in pools]
            tiles, labels, facades, sizes = (torch.cat(column) for column in zip(*taken, strict=True))
            if hardship:
                pictures, boxes = hardship.patches(tiles)
            else:
                pictures, boxes = random_patches(tiles, generator, settings.augment)
                pictures = recolour(pictures, generator) if settings.augment else pictures
            batch = _batch(pictures[:n], boxes[:n], labels[:n])
            if self.unlabelled:
                varied = settings.augment or hardship
                plain = random_patches(tiles[n:], generator, False)[0] if varied else pictures[n:]
                batch |= {"unlabelled": pictures[n:], "plain": plain, "facade": facades[n:], "log_size": sizes[n:]}
            if hardship:
                real = [hardship.patches(shuttered.take((step * world + rank) * few, few)[0])[0]] if shuttered else []
                batch["illegible"] = torch.cat([hardship.illegible(tiles[::16]), *real])
            return batch

        return make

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


def _render(subset: Subset, count: int, varied: bool) -> Part:
    return Part(RENDERED, rendered_store(subset, count, varied), np.arange(count))


def _batch(pictures: Tensor, boxes: Tensor, labels: Tensor) -> Batch:
    cells = (boxes[:, 2:] - boxes[:, :2]) * labels[:, -2:]
    known = dict(zip(LABELS[:-2], labels.unbind(1), strict=False))
    return known | {"image": pictures, "params": torch.cat([boxes, cells], 1), "label": known["label"].long()}


def _describe(part: Part) -> str:
    return f"{len(part):,} {RENDERED}" if part.source == RENDERED else part.describe()
