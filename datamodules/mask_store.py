"""Square pictures with their masks, decoded once and kept in the cache."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from muntin.files.cache import cached_folder, digest
from muntin.grammar.camera import SIGHTING
from muntin.grammar.random_house import MOST_CUBES

Example = dict[str, Any]
"""`image`: RGB bytes. `mask`: classes. `objects`: numbers from 1, with 0 for none and IGNORE where unknown.
`sightings`: a row for each object's number, NaN where unknown. `overlaps`: whether shapes of two classes collide."""

NO_SIGHTINGS = np.full((MOST_CUBES + 1, len(SIGHTING)), np.nan, np.float32)


class MaskStore:
    """Memory-mapped examples of one size."""

    def __init__(
        self, name: str, state: object, side: int, code: Sequence[Any], make: Callable[[], Iterable[Example]]
    ) -> None:
        """Open the store `name`, running `make` if `state` or the source files of `code` have changed."""
        self.side = side
        kinds: dict[str, np.dtype] = {
            "image": np.dtype((np.uint8, (side, side, 3))),
            "mask": np.dtype((np.uint8, (side, side))),
            "objects": np.dtype((np.uint8, (side, side))),
            "sightings": np.dtype((np.float32, NO_SIGHTINGS.shape)),
            "overlaps": np.dtype(bool),
        }

        def write(folder: Path) -> None:
            with ExitStack() as stack:
                files = {key: stack.enter_context((folder / key).open("wb")) for key in kinds}
                for example in make():
                    for key, file in files.items():
                        file.write(np.ascontiguousarray(example[key], kinds[key].base).data)

        sources = [Path(inspect.getfile(part)).read_bytes() for part in (MaskStore, *code)]
        folder = cached_folder(f"masks/{name}-{side}", digest(state, sources), write)
        self.columns = {key: np.asarray(np.memmap(folder / key, kind, "r")) for key, kind in kinds.items()}

    def __len__(self) -> int:
        return len(self.columns["image"])

    def take(self, rows: np.ndarray) -> Example:
        """Copies of these examples, stacked."""
        return {key: column[rows] for key, column in self.columns.items() if key != "overlaps"}
