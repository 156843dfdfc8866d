"""A cache of equally shaped arrays by key, which grows a little at a time."""

import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from muntin.files.atomic import replacing
from muntin.files.cache import cache_root

SAVE_SECONDS, SAVE_BYTES = 30, 2**26


class Memo:
    """Values that are slow to make, kept on disk by 64-bit key.

    Each save adds a file and changes none, so processes share a memo with no lock, and a killed one loses half a
    minute of work at most.

    Args:
        name: Its folder in the cache. It must change with anything that changes the values.
        dtype: The type of one value, with its shape.
    """

    def __init__(self, name: str, dtype: DTypeLike) -> None:
        self.folder, self.dtype = cache_root() / name, np.dtype(dtype)
        self._row = np.dtype([("key", "i8"), ("value", self.dtype)])
        self._places: dict[int, tuple[Path, int]] = {}
        self._known: set[Path] = set()
        self._unsaved: dict[int, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def get(self, keys: np.ndarray, make: Callable[[np.ndarray], Iterable[np.ndarray]]) -> np.ndarray:
        """The value of each key. `make` gets the places in `keys` of the missing ones, and yields a value for each."""
        if len(missing := self._missing(keys)):
            self._look_for_files()
            missing = self._missing(keys)
        if len(missing):
            try:
                for key, value in zip(keys[missing].tolist(), make(missing), strict=True):
                    self._unsaved[key] = value
                    large = len(self._unsaved) * self._row.itemsize > SAVE_BYTES
                    if large or time.monotonic() > self._saved_at + SAVE_SECONDS:
                        self.save()
            except KeyboardInterrupt:
                self.save()
                raise
        values = np.empty(len(keys), self.dtype)
        wanted: dict[Path, list[tuple[int, int]]] = {}
        for place, key in enumerate(keys.tolist()):
            if key in self._unsaved:
                values[place] = self._unsaved[key]
            else:
                path, row = self._places[key]
                wanted.setdefault(path, []).append((place, row))
        for path, pairs in wanted.items():
            places, rows = np.array(pairs).T
            values[places] = np.load(path, mmap_mode="r")["value"][rows]
        return values

    def save(self) -> None:
        """Write the values that are only in memory."""
        if self._unsaved:
            path = self.folder / f"{uuid.uuid4().hex}.npy"
            with replacing(path) as scratch:
                np.save(scratch, np.array(list(self._unsaved.items()), self._row))
            self._add(path)
            self._unsaved = {}
        self._saved_at = time.monotonic()

    def _missing(self, keys: np.ndarray) -> np.ndarray:
        last = {key: i for i, key in enumerate(keys.tolist()) if key not in self._places and key not in self._unsaved}
        return np.array(sorted(last.values()), np.int64)

    def _look_for_files(self) -> None:
        for path in sorted(set(self.folder.glob("[!.]*.npy")) - self._known):
            self._add(path)

    def _add(self, path: Path) -> None:
        self._known.add(path)
        for row, key in enumerate(np.load(path, mmap_mode="r")["key"].tolist()):
            self._places.setdefault(key, (path, row))
