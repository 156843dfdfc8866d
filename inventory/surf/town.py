"""What is known of every building and its surroundings, apart from the column that is being filled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from muntin.inventory.surf.column import Column
from muntin.inventory.surf.gaps import tree_of

AROUND, CLASSES, MOST_CLUES, CHUNK = (6, 24), 5, 6, 2**16


@dataclass(eq=False)
class Described:
    """A column's (buildings, n) signals.

    Attributes:
        own: Each building's, or NaN.
        around: Their means over the few, and then over the many, nearest other buildings.
        guess: What the surroundings alone suggest.
        likely: `own`, with its gaps taken from `guess`.
    """

    column: Column
    own: np.ndarray
    around: np.ndarray
    guess: np.ndarray
    likely: np.ndarray


@dataclass
class Clue:
    """Another column that tells of the one being filled.

    Attributes:
        strength: The share of that column's variance which it explains.
        absent: How much more often it is unknown in the real gaps than elsewhere. Trials hide it that often.
    """

    described: Described
    strength: float
    absent: float


class Town:
    """Buildings at (n, 2) `places` in metres, with their `columns`."""

    def __init__(self, places: np.ndarray, columns: Sequence[Column]) -> None:
        self.places, self.columns = places, columns
        self._described: dict[Column, Described] = {}

    @cached_property
    def _near(self) -> tuple[np.ndarray, np.ndarray]:
        tree, count = tree_of(self.places), len(self.places)
        near, crowding = np.empty((count, AROUND[1]), np.int32), np.empty((count, 5), np.float32)
        for start in range(0, count, CHUNK):
            rows = tree.indices[start : start + CHUNK]  # In the tree's order, which is kind to the processor's cache.
            lags, found = tree.query(self.places[rows], np.arange(1, AROUND[1] + 2).clip(max=count), workers=-1)
            near[rows] = np.where(found[:, 1:] == rows[:, None], found[:, :1], found[:, 1:])
            crowding[rows] = np.log1p(np.c_[lags[:, [1, 3, 8, -1]], (lags[:, 1:] == 0).sum(1)])
        return near, crowding

    @property
    def crowding(self) -> np.ndarray:
        """(buildings, 5): the logarithms of the distance to some neighbours, and of how many share the very place."""
        return self._near[1]

    def clues(self, target: Column, gaps: np.ndarray) -> list[Clue]:
        """The other columns that tell most of `target`, among those that the buildings in `gaps` have."""
        found = []
        for column in self.columns:
            here, elsewhere = column.known[gaps].mean(), column.known[target.known].mean()
            if column is not target and here > 0.05 and elsewhere > 0.05 and len(column.levels) > 1:
                found.append((explained(target, column), max(0.0, 1 - here / elsewhere), here, column))
        found.sort(key=lambda entry: -entry[0] * entry[2])
        return [Clue(self._describe(column), strength, absent) for strength, absent, _, column in found[:MOST_CLUES]]

    def _describe(self, column: Column) -> Described:
        if column not in self._described:
            own, near = column.signals(CLASSES), self._near[0]
            filled, total, count, means = np.nan_to_num(own), np.zeros_like(own), np.zeros(len(own), np.float32), []
            for rank in range(AROUND[1]):
                total += filled[near[:, rank]]
                count += column.known[near[:, rank]]
                if rank + 1 in AROUND:
                    means.append(total / np.where(count, count, np.nan)[:, None])
            guess = means[0]
            for fallback in (means[1], np.nanmean(own, 0)):
                guess = np.where(np.isnan(guess), fallback, guess)
            likely = np.where(np.isnan(own), guess, own)
            self._described[column] = Described(column, own, np.hstack(means), guess, likely)
        return self._described[column]


def explained(target: Column, by: Column) -> float:
    """The share of one column's variance that lies between the classes, or the deciles, of another."""
    rows = np.flatnonzero(target.known & by.known)
    rows = rows[:: len(rows) // 50_000 + 1]
    groups = by.codes[rows] if by.discrete else (10 * by.shares.cumsum()).astype(int)[by.codes[rows]]
    signals, counts = target.signals(CLASSES)[rows].T.astype(float), np.bincount(groups)
    total, used = signals.var(1).sum() * len(rows) if len(rows) else 0, np.count_nonzero(counts)
    if not total or used >= len(rows):
        return 0.0
    between = sum((np.bincount(groups, signal - signal.mean()) ** 2 / counts.clip(1)).sum() for signal in signals)
    return max(0.0, 1 - (1 - between / total) * (len(rows) - 1) / (len(rows) - used))
