"""For each building asked about, the known buildings that may speak for it: the nearest, and the most alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from muntin.files.rows import Rows
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.gaps import Search
from muntin.inventory.surf.town import Clue, Town, explained

NEAR, ALIKE = 32, 32


@dataclass
class Donors(Rows):
    """Some buildings and their donors.

    Attributes:
        asked: The n buildings.
        rows: (n, NEAR + ALIKE) donors: the nearest in order, and then the most alike, where those were looked for.
        lags: Their distances in metres.
        hidden: (n, clues): which of a building's other columns must be treated as unknown.
    """

    asked: np.ndarray
    rows: np.ndarray
    lags: np.ndarray
    hidden: np.ndarray

    @property
    def twice(self) -> np.ndarray:
        """A mask of the alike donors that are among the nearest as well."""
        return (self.lags < self.lags[:, NEAR - 1 : NEAR]) & (np.arange(self.rows.shape[1]) >= NEAR)


class Finder:
    """Looks for donors of `target`. With no `clues`, not even an empty list, it looks only for the nearest."""

    def __init__(self, town: Town, target: Column, clues: list[Clue] | None, gap_side: float) -> None:
        self.town, self.clues, self.space = town, clues or [], None
        if clues is not None:
            spacing = town.crowding[:, 1:2]
            tenths = Column("spacing", np.arange(10), _tenths(spacing[:, 0]), False)
            self.spacing = spacing * _stretch(spacing, explained(target, tenths))
            self.stretches = [_stretch(clue.described.likely, clue.strength) for clue in clues]
            self.reach = 10 * np.exp(np.median(town.crowding[:, 3])) + 2 * gap_side
            self.space = self._points(slice(None), np.zeros((1, len(clues)), bool))

    def among(self, donors: np.ndarray) -> Callable[[np.ndarray, np.ndarray], Donors]:
        """A function from buildings, and their hidden clues, to their donors among these."""
        places = self.town.places
        near, alike = Search(places, donors), None if self.space is None else Search(self.space, donors)

        def find(asked: np.ndarray, hidden: np.ndarray) -> Donors:
            rows = near.find(asked, places[asked], NEAR)
            if alike:
                rows = np.hstack([rows, alike.find(asked, self._points(asked, hidden), ALIKE, slack=0.7)])
            x, y = (axis[rows] - axis[asked, None] for axis in places.T)
            return Donors(asked, rows, np.sqrt(x * x + y * y, dtype=np.float32), hidden)

        return find

    def _points(self, rows: np.ndarray | slice, hidden: np.ndarray) -> np.ndarray:
        """Places in a space where near means alike. Each clue counts by how much it tells."""
        parts = [
            np.where(hide[:, None], clue.described.guess[rows], clue.described.likely[rows]) * stretch
            for clue, stretch, hide in zip(self.clues, self.stretches, hidden.T, strict=True)
        ]
        return np.hstack([self.town.places[rows] / self.reach, self.spacing[rows], *parts], dtype=np.float32)


def _stretch(signals: np.ndarray, strength: float) -> float:
    return float(strength**0.25 / (np.sqrt(signals.var(0).sum()) + 1e-6))


def _tenths(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
