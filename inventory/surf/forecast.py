"""What a method believes of each building, as one row of numbers, so that forecasts blend by averaging.

For a discrete column the row has each level's probability. Otherwise it has `QUANTILES` on the column's even scale.
"""

import numpy as np
from scipy.special import ndtri

from muntin.inventory.surf.column import Column

QUANTILES = np.array([0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995])
LOW, MIDDLE, HIGH = 2, 7, 12


def from_donors(column: Column, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The distribution of the donors' values under these weights."""
    if column.discrete:
        size = len(column.levels)
        cells = np.arange(len(rows))[:, None] * size + column.codes[rows]
        chances = np.bincount(cells.ravel(), weights.ravel(), len(rows) * size).reshape(-1, size).clip(0)
        return (0.99 * chances / chances.sum(1, keepdims=True) + 0.01 * column.shares).astype(np.float32)
    return quantiles(column.scaled[rows], weights)


def quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order, rows = values.argsort(1), np.arange(len(values))[:, None]
    # With each row's number added, one search serves all rows.
    places = np.searchsorted((weights[rows, order].cumsum(1) + 2 * rows).ravel(), QUANTILES + 2 * rows)
    return np.asarray(values[rows, order].ravel()[places])


def from_normal(means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return np.asarray(means[:, None] + spreads[:, None] * ndtri(QUANTILES), np.float32)


def best(column: Column, forecast: np.ndarray) -> np.ndarray:
    """The median of a number, which has the least absolute error, or the likeliest class."""
    if not column.numeric:
        return np.asarray(column.levels[forecast.argmax(1)])
    return at(column, forecast, np.full(len(forecast), 0.5))


def at(column: Column, forecast: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each building, the value that has this share of its probability below it."""
    if column.discrete:
        return np.asarray(column.levels[(forecast.cumsum(1)[:, :-1] < shares[:, None]).sum(1)])
    place, rows = np.interp(shares, QUANTILES, np.arange(len(QUANTILES))), np.arange(len(forecast))
    lower = place.astype(int).clip(max=len(QUANTILES) - 2)
    return column.unscale(forecast[rows, lower] + (place - lower) * (forecast[rows, lower + 1] - forecast[rows, lower]))


def share_below(column: Column, forecast: np.ndarray, asked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where each true value lies in its forecast, from 0 to 1. Ties are broken at random."""
    if column.discrete:
        mine = np.arange(len(asked)), column.codes[asked]
        return np.asarray(forecast.cumsum(1)[mine] - rng.random(len(asked)) * forecast[mine])
    truth, edges = column.scaled[asked, None], np.r_[0, QUANTILES, 1]
    return rng.uniform(edges[(forecast < truth).sum(1)], edges[(forecast <= truth).sum(1) + 1])


def error(column: Column, forecast: np.ndarray, asked: np.ndarray) -> float:
    """The mean absolute error of a number, or the share of classes that are wrong."""
    guess, truth = best(column, forecast), column.levels[column.codes[asked]]
    return float(np.abs(guess - truth).mean() if column.numeric else (guess != truth).mean())


def loss(column: Column, forecast: np.ndarray, asked: np.ndarray) -> float:
    """A steadier measure than `error`, to choose by."""
    if not column.discrete:
        return float(np.abs(forecast[:, MIDDLE] - column.scaled[asked]).mean())
    off = forecast - (column.codes[asked, None] == np.arange(len(column.levels)))
    return float((off.cumsum(1)[:, :-1] ** 2 @ np.diff(column.scale) if column.numeric else (off**2).sum(1)).mean())
