"""Windows to draw training batches from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from muntin.datamodules.base import send
from muntin.datamodules.store import Store
from muntin.files.words import counted


@dataclass(frozen=True)
class Part:
    """Some of one store's windows."""

    source: str
    store: Store
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def where(self, column: str, value: object) -> Part:
        return Part(self.source, self.store, self.indices[self.store.table[column][self.indices] == value])

    @property
    def log_sizes(self) -> np.ndarray:
        """The logarithms of each window's width and height in its picture."""
        places = self.store.table["place"][self.indices]
        return np.log(places[:, 2:] - places[:, :2])

    def by_shape(self) -> Part:
        """The same windows, with those of one façade and about one size together."""
        (widths, heights), facades = self.log_sizes.T, self.store.table["facade"][self.indices]
        return Part(self.source, self.store, self.indices[np.lexsort((heights, (widths / 0.3).round(), facades))])

    def describe(self, kind: str = "labelled") -> str:
        pictures = len(np.unique(self.store.table["picture"][self.indices]))
        return f"{len(self):,} {kind} windows from {counted(pictures, f'{self.source} photograph')}"


class Pool:
    """Windows in an endless, seeded order that shows each once before any repeats.

    The order keeps `run` neighbours in a part together.
    On a GPU the tiles are kept in its memory if they fit in a third of what is free.
    """

    def __init__(self, parts: Sequence[Part], seed: Sequence[int], device: torch.device, run: int = 1) -> None:
        self.parts, self.seed, self.device, self.run = parts, seed, device, run
        self.starts = np.cumsum([0, *map(len, parts)])
        self.size = int(self.starts[-1])
        self.labels, self.facades = (
            torch.from_numpy(np.concatenate([part.store.table[column][part.indices] for part in parts])).to(device)
            for column in ("labels", "facade")
        )
        self.log_sizes = torch.from_numpy(np.concatenate([part.log_sizes for part in parts])).to(device)
        self.lap, self.order = -1, np.zeros(0, np.int64)
        self.resident: Tensor | None = None
        tiles = parts[0].store.tiles
        if device.type == "cuda" and 3 * self.size * tiles[0].nbytes < torch.cuda.mem_get_info(device)[0]:
            self.resident = torch.empty(self.size, *tiles.shape[1:], dtype=torch.uint8, device=device)
            for start in range(0, self.size, 4096):
                some = np.arange(start, min(start + 4096, self.size))
                self.resident[start : start + 4096] = torch.from_numpy(self._read(some))

    def take(self, start: int, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The tiles, labels, façades and log sizes at `count` places of the order from `start`, on the device."""
        laps, places = np.divmod(np.arange(start, start + count), self.size)
        for lap in range(laps[0], laps[-1] + 1):
            if lap != self.lap:
                self.lap, self.order = lap, self._shuffle(lap)
            places[laps == lap] = self.order[places[laps == lap]]
        on_device = send(places, self.device)
        tiles = send(self._read(places), self.device) if self.resident is None else self.resident[on_device]
        return tiles, self.labels[on_device], self.facades[on_device], self.log_sizes[on_device]

    def _shuffle(self, lap: int) -> np.ndarray:
        rng = np.random.default_rng([*self.seed, lap])
        order = (rng.permutation(np.arange(0, self.size, self.run))[:, None] + np.arange(self.run)).ravel()
        shifted: np.ndarray = (order[order < self.size] + rng.integers(self.run)) % self.size
        return shifted

    def _read(self, places: np.ndarray) -> np.ndarray:
        tiles = np.empty((len(places), *self.parts[0].store.tiles.shape[1:]), np.uint8)
        for part, start in zip(self.parts, self.starts, strict=False):
            inside = (start <= places) & (places < start + len(part))
            tiles[inside] = part.store.tiles[part.indices[places[inside] - start]]
        return tiles
