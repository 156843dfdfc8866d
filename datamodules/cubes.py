"""Pictures with a class for each pixel: rendered cube houses, and a source's photos."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image

from muntin.datamodules.augment import recolour
from muntin.datamodules.base import BaseDataModule, Batch, Batches, send
from muntin.datamodules.mask_augment import as_image, paper_views, random_views
from muntin.datamodules.mask_store import Example, MaskStore
from muntin.datamodules.rendered_houses import rendered_houses
from muntin.files.errors import require
from muntin.files.masks import IGNORE, to_square
from muntin.grammar.house import CLASSES

DETAIL = 256
"""Examples are stored with at least this side, so that a smaller view's labels fall on the right pixels."""


class CubeDataModule(BaseDataModule):
    """Rendered cube houses. A subclass adds photos, which then validate and test.

    Args:
        side: The side of the square that the network sees, a multiple of 32.
        stretch: Stretch a photo to that square, as the paper does, and do not pad it.
        batch_size: Pictures in one device's batch.
        epoch_steps: Steps from one validation to the next.
        rendered_count: Rendered training pictures. A tenth as many, from 4 to 200, validate and test.
        rendered_share: Beside photos of a foundation, walls and a roof, the share of each batch that is rendered.
        augment: `paper` is the paper's eight albumentations transforms. `views` uses the five settings below.
        shift: The largest shift, as a share of the side.
        zoom: The largest change of size, as a share.
        turn: The largest turn, in degrees.
        mirror: Mirror half of the pictures. Not for classes that tell left from right.
        colour: The share of the pictures whose colour, light, sharpness and noise vary.
    """

    eval_batch_size = 1  # Masks are scored at their photos' own sizes.

    def __init__(
        self,
        side: int = 128,
        stretch: bool = False,
        batch_size: int = 16,
        epoch_steps: int = 100,
        rendered_count: int = 2000,
        rendered_share: float = 0.0,
        augment: Literal["views", "paper"] = "views",
        shift: float = 0.08,
        zoom: float = 0.1,
        turn: float = 3.0,
        mirror: bool = False,
        colour: float = 0.3,
    ) -> None:
        super().__init__()
        require(32 <= side <= 2048 and side % 32 == 0, "--data.side must be a multiple of 32, up to 2048")
        require(batch_size >= 2, "--data.batch_size must be at least 2")
        require(min(epoch_steps, rendered_count) >= 1, "--data.epoch_steps and rendered_count must be at least 1")
        shares = (rendered_share, shift, zoom, colour)
        require(
            all(0 <= share <= 1 for share in shares), "--data.rendered_share, shift, zoom and colour run from 0 to 1"
        )
        self.save_hyperparameters(logger=False)
        self.settings: Any = self.hparams
        self.stored = max(side, DETAIL)
        self.stores: dict[str, MaskStore] = {}
        self.renders: MaskStore | None = None
        self._rendered = 0

    def load(self, stage: str) -> None:
        self.classes = self.classes or list(CLASSES)
        require(
            self.rendered_classes() is not None, "the checkpoint's classes are not a house's parts; name its photos"
        )
        for subset in {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}[stage]:
            if subset == "train":
                self.described[subset] = self.add_renders(self.settings.batch_size)
            elif subset not in self.stores:
                count = min(max(self.settings.rendered_count // 10, 4), 200)
                self.stores[subset] = rendered_houses(subset, count, self.stored)
                self.described[subset] = f"{count} rendered pictures of cube houses"

    def add_renders(self, in_a_batch: int) -> str:
        """Fill that many places of each batch with rendered pictures, and say what they are."""
        self._rendered = in_a_batch
        self.renders = self.renders or rendered_houses("train", self.settings.rendered_count, self.stored)
        return f"{len(self.renders):,} rendered pictures of cube houses"

    def rendered_classes(self) -> np.ndarray | None:
        """Each rendered class's place among `classes`, if they are the same by name."""
        names = [name.lower() for name in self.classes]
        return np.array([names.index(name) for name in CLASSES], np.uint8) if sorted(names) == sorted(CLASSES) else None

    def pictures_used(self) -> np.ndarray:
        return np.zeros(0, np.int64)

    @property
    def items_a_step(self) -> int:
        return int(self.settings.batch_size)

    def class_shares(self) -> np.ndarray:
        """Each class's share of the training pixels, from a sample."""
        masks = self.draw(0, 0, 1, 256)["mask"][:, ::2, ::2]
        counts = np.bincount(masks.ravel(), minlength=IGNORE + 1)[: len(self.classes)]
        return np.asarray(counts / counts.sum())

    def draw(self, step: int, rank: int, world: int, count: int) -> Example:
        """Stored examples for one step, in an endless order that shows each once before any repeats."""
        rendered, parts = count * self._rendered // self.settings.batch_size, []
        for kind, (store, some) in enumerate(((self.stores.get("train"), count - rendered), (self.renders, rendered))):
            if store and some:
                laps, places = np.divmod((step * world + rank) * some + np.arange(some), len(store))
                rows = [
                    _order(self.seed, kind, lap, len(store))[place] for lap, place in zip(laps, places, strict=True)
                ]
                parts.append(store.take(np.array(rows)))
        if rendered:
            parts[-1]["mask"] = self._renumbered(parts[-1]["mask"])
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts[1:] else parts[0]

    def _renumbered(self, masks: np.ndarray) -> np.ndarray:
        return masks if tuple(self.classes) == CLASSES else np.asarray(self.rendered_classes())[masks]

    def training_batch(self, step: int) -> Batch:
        settings, (rank, world, device) = self.settings, self.place
        examples, seed = self.draw(step, rank, world, settings.batch_size), hash((self.seed, rank, step)) % 2**32
        if settings.augment == "paper":
            examples = paper_views(examples, settings.side, seed)
        batch = {key: send(value, device) for key, value in examples.items()}
        if settings.augment == "paper":
            return batch | {"image": as_image(batch["image"])} | {key: batch[key].long() for key in ("mask", "objects")}
        generator = torch.Generator(device).manual_seed(seed)
        moves = (settings.shift, settings.zoom, settings.turn, settings.mirror)
        batch = random_views(batch, settings.side, *moves, generator)
        if varied := round(settings.colour * settings.batch_size):
            some = torch.rand(settings.batch_size, generator=generator, device=device).argsort()[:varied]
            batch["image"][some] = recolour(batch["image"][some], generator)
        return batch

    def names(self, subset: str) -> list[str]:
        """What to call each item of a subset."""
        return [f"rendered-{subset}-{index}" for index in range(len(self.stores[subset]))]

    def example(self, subset: str, index: int) -> tuple[Image.Image, np.ndarray, np.ndarray]:
        """One item to score: its picture, and its mask and objects, which may be larger."""
        found = {key: value[0] for key, value in self.stores[subset].take(np.array([index])).items()}
        return Image.fromarray(found["image"]), self._renumbered(found["mask"]), found["objects"]

    def scoring_batch(self, subset: str, indices: np.ndarray) -> Batch:
        batch = {"index": torch.from_numpy(indices)}
        for index in indices:
            picture, mask, objects = self.example(subset, index)
            square = to_square(picture, self.settings.side, self.settings.stretch)
            batch |= {key: torch.tensor(value)[None] for key, value in (("mask", mask), ("objects", objects))}
            batch["image"] = as_image(torch.tensor(square)[None])
        return batch

    def _scoring_batches(self, subset: str) -> Batches:
        return self.evaluation_batches(len(self.names(subset)), lambda indices: self.scoring_batch(subset, indices))

    def train_dataloader(self) -> Batches:
        return self.training_batches(self.settings.epoch_steps, self.training_batch)

    def val_dataloader(self) -> Batches:
        return self._scoring_batches("val")

    def test_dataloader(self) -> Batches:
        return self._scoring_batches("test")


@lru_cache(maxsize=8)
def _order(seed: int, kind: int, lap: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, kind, lap]).permutation(size)
