"""What the donors say of some buildings: the forecasts that weigh them, and features for the methods that learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, softmax

from muntin.inventory.surf import forecast as forecasts
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.donors import ALIKE, NEAR, Donors
from muntin.inventory.surf.kriging import KRIGED, Variogram
from muntin.inventory.surf.likeness import compare, fit_likeness, score
from muntin.inventory.surf.town import Clue, Town

NEIGHBOURS, SHOWN = 12, 8


@dataclass
class Evidence:
    """A row for each building of `donors`, in each array. `own` is its place and other columns, without donors."""

    donors: Donors
    forecasts: dict[str, np.ndarray]
    own: np.ndarray
    features: np.ndarray

    def __len__(self) -> int:
        return len(self.donors)

    def __getitem__(self, some: np.ndarray | slice) -> Evidence:
        return Evidence(
            self.donors[some],
            {name: rows[some] for name, rows in self.forecasts.items()},
            self.own[some],
            self.features[some],
        )

    @classmethod
    def joined(cls, parts: Sequence[Evidence]) -> Evidence:
        said = {name: np.vstack([part.forecasts[name] for part in parts]) for name in parts[0].forecasts}
        own, features = np.vstack([part.own for part in parts]), np.vstack([part.features for part in parts])
        return cls(Donors.joined([part.donors for part in parts]), said, own, features)


class Witness:
    """Fits a variogram and, unless `clues` is None, the donors' likeness; and then gathers evidence."""

    def __init__(
        self, town: Town, column: Column, clues: list[Clue] | None, tried: Donors, rng: np.random.Generator
    ) -> None:
        self.town, self.column, self.clues = town, column, clues
        self.variogram = Variogram.fit(town.places, np.flatnonzero(column.known), column.signals(SHOWN), rng)
        if clues is not None:
            some = tried[rng.permutation(len(tried))[:4000]]
            self.likeness = fit_likeness(compare(town, clues, some), column, some)

    def __call__(self, donors: Donors) -> Evidence:
        column, rows, lags, places = self.column, donors.rows, donors.lags, self.town.places
        near = 1 / (lags[:, :NEIGHBOURS] + lags[:, 2:3] + 1)
        near /= near.sum(1, keepdims=True)
        kriged, spread = self.variogram.weights(places[rows[:, :KRIGED]] - places[donors.asked, None])
        said = {"neighbours": forecasts.from_donors(column, rows[:, :NEIGHBOURS], near)}
        if column.discrete:
            said["kriging"] = forecasts.from_donors(column, rows[:, :KRIGED], kriged)
        else:
            said["kriging"] = forecasts.from_normal((kriged * column.scaled[rows[:, :KRIGED]]).sum(1), spread)
        if self.clues is None:
            return Evidence(donors, said, *np.zeros((2, len(donors), 0)))

        scores = score(compare(self.town, self.clues, donors), self.likeness, donors.twice)
        weights = softmax(scores, 1)
        said["alike"] = forecasts.from_donors(column, rows, weights)
        said["lookalikes"] = forecasts.from_donors(column, rows[:, NEAR:], np.full((len(rows), ALIKE), 1 / ALIKE))
        features = [np.log1p(lags[:, [0, 2, 9]]), spread, entr(weights).sum(1), weights[:, :NEAR].sum(1)]
        features += [(weights * np.log1p(lags)).sum(1), scores.max(1)]
        plain = [places[donors.asked], self.town.crowding[donors.asked]]
        for clue, hidden in zip(self.clues, donors.hidden.T, strict=True):
            about = clue.described
            own = np.where(hidden[:, None], np.nan, about.own[donors.asked])
            plain.append(own)
            features.append(about.around[donors.asked])
            if about.column.numeric:
                theirs = about.likely[:, 0][rows]
                features += [own[:, 0] - (theirs[:, : part.shape[1]] * part).sum(1) for part in (weights, near)]
        features += plain + self._summary(said, rows, weights)
        return Evidence(donors, said, *(np.column_stack(parts).astype(np.float32) for parts in (plain, features)))

    def _summary(self, said: dict[str, np.ndarray], rows: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        column = self.column
        if column.discrete:
            commonest = np.argsort(-column.shares)[:SHOWN]
            return [said[name][:, commonest] for name in ("alike", "neighbours", "lookalikes")]
        values, alike, middle = column.scaled[rows], said["alike"], forecasts.MIDDLE
        return [
            alike[:, 3:12:2],
            *(said[name][:, [4, middle, 10]] for name in ("neighbours", "lookalikes")),
            said["kriging"][:, middle],
            (weights * values).sum(1),
            values[:, :2],
            values[np.arange(len(rows)), weights.argmax(1)],
            values[:, :NEAR].mean(1),
            alike[:, [11, 9]] - alike[:, [3, 5]],
        ]
