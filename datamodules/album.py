"""A folder's pictures: which can be used, which belong together, and their pixels."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from muntin.files.memo import Memo
from muntin.files.parallel import map_ahead
from muntin.files.picture_labels import Entry
from muntin.files.pictures import read_picture, whole
from muntin.files.survey import alike_pairs, short_outlines, survey

OUTLINE_BITS = 4
"""Short outlines that differ in no more bits than this are of one picture."""


class Album:
    """Pictures by row.

    Attributes:
        digests: Of each file's content.
        problems: An index in `PROBLEMS` for each; 0 is none.
    """

    def __init__(self, root: Path, entries: Sequence[Entry]) -> None:
        self.root, self.entries = root, entries
        self.surveyed = survey(root, [entry.name for entry in entries])
        self.digests, self.problems = self.surveyed["digest"], self.surveyed["problem"]
        self._kept: dict[int, Memo] = {}

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def buildings(self) -> np.ndarray:
        """A number for each picture's building. One with no building named is its own."""
        numbers: dict[tuple[str, str], int] = {}
        return np.array([numbers.setdefault(entry.site, len(numbers)) for entry in self.entries], np.int64)

    def read(self, row: int, side: int) -> np.ndarray:
        """One picture as (side, side, 3) bytes."""
        return whole(read_picture(self.root / self.entries[row].name, side), side)

    def pixels(self, rows: np.ndarray, side: int) -> np.ndarray:
        """Pictures that will be asked for again and again, as (n, side, side, 3) bytes from the cache."""
        if side not in self._kept:
            self._kept[side] = Memo(f"pixels/{side}", ("u1", (side, side, 3)))
        return self._kept[side].get(
            self.digests[rows],
            lambda missing: map_ahead(lambda row: self.read(row, side), rows[missing].tolist(), None),
        )

    def groups(self, rows: np.ndarray) -> np.ndarray:
        """A number for each of `rows`, shared by the pictures of a building, and by copies and near-copies."""
        surveyed, places = self.surveyed[rows], np.arange(len(rows))
        links = [alike_pairs(surveyed, surveyed)]
        for values in (self.buildings[rows], self.digests[rows]):
            _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
            links.append(np.stack([places, first[inverse]]))
        ends = np.hstack(links)
        numbers: np.ndarray = connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(rows),) * 2))[
            1
        ]
        return numbers

    def marks(self, rows: np.ndarray) -> np.ndarray:
        """What a checkpoint keeps in order to know these pictures again."""
        return np.union1d(self.digests[rows], short_outlines(self.surveyed[rows]))

    def among(self, rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """A mask of the `rows` that `marks` knows, even if they were saved again since."""
        bits = marks.view(np.uint64)
        outlines = short_outlines(self.surveyed[rows]).view(np.uint64)
        near = [bool(outline) and (np.bitwise_count(bits ^ outline) <= OUTLINE_BITS).any() for outline in outlines]
        return np.isin(self.digests[rows], marks) | np.array(near, bool)
