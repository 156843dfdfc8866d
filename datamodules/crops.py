"""Batches of squares cut from façades, with their windows' boxes, for a detector."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from muntin.datamodules.augment import recolour
from muntin.datamodules.base import Batch, send
from muntin.datamodules.facade_store import FacadeStore, typical_size
from muntin.datamodules.pool import Part
from muntin.datamodules.store import Store, Subset
from muntin.files.parallel import cores

MOST_BOXES = 160
"""In one square. Unused places hold zeros."""

SIZES = (13, 24, 42, 90)
"""The typical window's size in a square, in pixels: mostly between the middle two, and never outside the others."""


class CropFeed:
    """Makes batches to a `WindowDataModule`'s settings.

    A training batch holds `image` (n, 3, crop, crop; 0 to 1) and `boxes` (n, MOST_BOXES, 4). A scoring batch is one
    whole picture: `pixels` (1, height, width, 3; bytes) and all its `boxes`.
    """

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.parts: dict[str, Part] = {}
        self.stores: dict[str, FacadeStore] = {}

    def labelled(self, store: Store) -> np.ndarray:
        """A box is all the label that a detector needs."""
        return np.ones(len(store.table), bool)

    def score_on(self, subset: Subset, part: Part | None) -> str:
        """Take the façades of these windows for a subset, or else rendered ones, and describe them."""
        return self._take(subset, part) if part else self._render(subset, subset, 20 if subset == "val" else 100)

    def train_on(self, labelled: Part | None, unlabelled: list[Part]) -> str:
        """Take the façades of the labelled windows for training, beside rendered ones, and describe them."""
        described = [self._take("train", labelled)] if labelled and self.settings.rendered_share < 1 else []
        if self.rendered_in_batch:
            described.append(self._render("rendered", "train", self.settings.rendered_count))
        return "; ".join(described)

    def _take(self, subset: str, part: Part) -> str:
        self.parts[subset], self.stores[subset] = part, FacadeStore.photographed(part)
        return part.describe("boxed")

    def _render(self, key: str, subset: str, most: int) -> str:
        self.stores[key] = FacadeStore.rendered(subset, min(self.settings.rendered_count, most))
        return f"{len(self.stores[key]):,} rendered façades"

    def photographs_used(self) -> list[Part]:
        return [part for subset, part in self.parts.items() if subset != "test"]

    @property
    def rendered_in_batch(self) -> int:
        return round(self.settings.batch_size * (self.settings.rendered_share if "train" in self.stores else 1))

    def steps_an_epoch(self) -> float:
        shown = self.settings.epoch_passes * len(self.stores.get("train", ()))
        return float(shown / max(self.settings.batch_size - self.rendered_in_batch, 1))

    def training_batches(self, seed: int, rank: int, world: int, device: torch.device) -> Callable[[int], Batch]:
        """What makes each step's batch."""
        settings, generator = self.settings, torch.Generator(device)
        # A GPU would wait for one core's cutting. On a CPU the cores are the network's.
        spread: Any = ThreadPoolExecutor(min(cores(), 8)).map if device.type == "cuda" else map

        def cut(step: int, place: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng([seed, rank, step, place])
            store = self.stores["rendered" if place < self.rendered_in_batch else "train"]
            return random_crop(*store[int(rng.integers(len(store)))], settings.crop, settings.augment, rng)

        def make(step: int) -> Batch:
            crops = spread(partial(cut, step), range(settings.batch_size))
            pixels, boxes = (send(np.stack(column), device) for column in zip(*crops, strict=True))
            pictures = pixels.permute(0, 3, 1, 2) / 255
            generator.manual_seed(hash((seed, rank, step)))
            return {"image": recolour(pictures, generator) if settings.augment else pictures, "boxes": boxes}

        return make

    def examples(self, subset: str, places: np.ndarray) -> Batch:
        """The façade at this place of a subset, if one is given, with the place as `index`."""
        batch = {"index": torch.from_numpy(places)}
        for place in places:
            pixels, boxes = self.stores[subset][place]
            batch |= {"pixels": torch.tensor(pixels)[None], "boxes": torch.tensor(boxes)[None]}
        return batch

    def names(self, subset: str) -> list[str]:
        return self.stores[subset].names


def random_crop(
    pixels: np.ndarray, boxes: np.ndarray, side: int, vary: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A square of a façade at a random scale, and its boxes. `vary` adds what street and aerial pictures do to it."""
    u, height, width, typical = rng.uniform, *pixels.shape[:2], typical_size(boxes)
    low, high = SIZES[1:3] if u() < 0.6 else SIZES[::3]
    scale = min(math.exp(u(math.log(low), math.log(high))) / typical, 3)
    reach = np.minimum(side / scale * 0.3, (width / 2, height / 2))
    centre, view = u(reach, (width, height) - reach), np.diag([scale, scale, 1.0])
    if vary:
        stretch, upside_down = math.exp(u(-0.2, 0.2)), u() < 0.08  # From the air, sills show where lintels would.
        view = np.diag([rng.choice((-1, 1)) * stretch, (-1 if upside_down else 1) / stretch, 1]) @ view
        if u() < 0.3:
            slant = [[u(0.6, 1), u(-0.15, 0.15), 0], [u(-0.35, 0.35), 1, 0], [*u(-0.3, 0.3, 2) / side, 1]]
            view = np.array(slant) @ view
    to_crop = _shift(side / 2, side / 2) @ view @ _shift(*-centre)

    # Shrinking first keeps thin bars from aliasing. Shrinking further makes a coarse texture.
    detail = min(scale * 1.2, 1, u(11, 26) / typical if vary and u() < 0.25 else 1)
    x0, y0 = np.maximum(centre - 1.3 * side / scale, 0).astype(int)
    near = pixels[y0 : int(centre[1] + 1.3 * side / scale) + 1, x0 : int(centre[0] + 1.3 * side / scale) + 1]
    size = max(round(near.shape[1] * detail), 1), max(round(near.shape[0] * detail), 1)
    from_small = _shift(x0, y0) @ np.diag([near.shape[1] / size[0], near.shape[0] / size[1], 1]) @ _shift(0.5, 0.5)
    outside = np.mean(near[::8, ::8], (0, 1)).tolist() if u() < 0.7 else rng.integers(0, 256, 3).tolist()
    small = cv2.resize(near, size, interpolation=cv2.INTER_AREA)
    crop = cv2.warpPerspective(small, _shift(-0.5, -0.5) @ to_crop @ from_small, (side, side), borderValue=outside)

    boxes = np.clip(boxes, 0, (width, height) * 2)
    corners = np.c_[boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2), np.ones(4 * len(boxes))] @ to_crop.T
    corners = (corners[:, :2] / corners[:, 2:].clip(1e-3)).reshape(-1, 4, 2)
    whole = np.c_[corners.min(1), corners.max(1)]
    seen = whole.clip(0, side)
    kept = seen[np.prod(seen[:, 2:] - seen[:, :2], 1) > 0.35 * np.prod(whole[:, 2:] - whole[:, :2], 1)][:MOST_BOXES]
    if vary and u() < 0.04:  # A bare wall or a roof, whose contrast the detector will raise.
        crop, kept = _bare(side, outside, rng), kept[:0]
    return crop, np.pad(kept, ((0, MOST_BOXES - len(kept)), (0, 0))).astype(np.float32)


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _bare(side: int, colour: list[float], rng: np.random.Generator) -> np.ndarray:
    shading = np.ones((side, side), np.float32)
    for _ in range(3):
        cells = rng.standard_normal(np.exp(rng.uniform(0, math.log(side / 2), 2)).astype(int), np.float32)
        shading += cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC) * rng.uniform(0, 0.15)
    return np.asarray((shading[..., None] * colour).clip(0, 255).astype(np.uint8))
