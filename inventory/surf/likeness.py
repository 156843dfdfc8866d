"""How much each donor counts: a weight learnt from its distance and from how like the asked building it is."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from muntin.inventory.surf.column import Column
from muntin.inventory.surf.donors import NEAR, Donors
from muntin.inventory.surf.town import Clue, Town


def compare(town: Town, clues: list[Clue], donors: Donors) -> np.ndarray:
    """(n, donors, features) of each pair of a building and a donor. The column being filled plays no part."""
    asked, rows = donors.asked[:, None], donors.rows
    place = np.arange(rows.shape[1], dtype=np.float32)
    lag = np.log(donors.lags + 5)
    further, order = lag - lag[:, :1], np.log1p(place % NEAR)
    pairs = [further, further**2 / 4, further * (lag[:, :1] - 3) / 2, donors.lags == 0]
    pairs += [place < NEAR, order * (place < NEAR), order * (place >= NEAR)]
    pairs += [np.abs(crowding[rows] - crowding[asked]) for crowding in (town.crowding[:, i] for i in (0, 1, 2, 4))]
    for clue, hidden in zip(clues, donors.hidden.T[..., None], strict=True):
        about, column = clue.described, clue.described.column
        mine, theirs = np.where(hidden, -1, column.codes[asked]), column.codes[rows]
        both = (mine >= 0) & (theirs >= 0)
        same, rarity = both & (mine == theirs), np.log(column.shares[mine], dtype=np.float32) / -4
        likely = np.where(hidden[..., None], about.guess[asked], about.likely[asked])
        gap = sum(np.abs(about.likely[:, i][rows] - likely[..., i]) for i in range(likely.shape[2]))
        pairs += [same, same * further, same * rarity, (mine >= 0) & ~both, gap * ~both]
        pairs += [gap * both, np.sqrt(gap) * both] if column.numeric else []
    stacked = np.empty((len(pairs), *rows.shape), np.float32)
    for layer, pair in zip(stacked, pairs, strict=True):
        layer[...] = pair
    return np.moveaxis(stacked, 0, 2)


def score(pairs: np.ndarray, coefficients: np.ndarray, twice: np.ndarray) -> np.ndarray:
    """The logarithms of the donors' weights, up to a constant for each building."""
    return np.einsum("fnk,f->nk", np.moveaxis(pairs, 2, 0), coefficients.astype(np.float32)) - np.float32(30) * twice


def fit_likeness(pairs: np.ndarray, target: Column, donors: Donors) -> np.ndarray:
    """The coefficients under which the weighted donors' values are the best forecast of the asked buildings' own.

    Numbers are scored by the continuous ranked probability score, and classes by their logarithm.
    """
    twice, flat = donors.twice, np.moveaxis(pairs, 2, 0).reshape(pairs.shape[2], -1)
    if target.numeric:
        values = target.scaled[donors.rows]
        order = values.argsort(1) + np.arange(len(values))[:, None] * values.shape[1]
        values, twice, flat = values.ravel()[order], twice.ravel()[order], flat.take(order.ravel(), 1)
        steps, misses = np.diff(values, axis=1), np.abs(values - target.scaled[donors.asked, None])
    else:
        hits = (target.codes[donors.rows] == target.codes[donors.asked, None]).astype(np.float32)
    start = np.r_[-0.5, np.zeros(len(flat) - 1)]
    pull = len(donors) / len(np.unique(donors.asked))  # A building that is asked twice is not twice the evidence.

    def cost(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax((coefficients.astype(np.float32) @ flat).reshape(twice.shape) - np.float32(30) * twice, 1)
        if target.numeric:
            below = weights.cumsum(1)[:, :-1]
            loss, slopes = (weights * misses).sum() - (below * (1 - below) * steps).sum(), misses.copy()
            slopes[:, :-1] -= ((1 - 2 * below) * steps)[:, ::-1].cumsum(1)[:, ::-1]
        else:
            chance = (weights * hits).sum(1, keepdims=True) + 0.05
            loss, slopes = -np.log(chance).sum() / 3, -hits / chance / 3
        slopes = weights * (slopes - (weights * slopes).sum(1, keepdims=True))
        moved = coefficients - start
        return float(loss) + pull * (moved @ moved) / 2, flat @ slopes.ravel() + pull * moved

    return np.asarray(minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxfun": 30}).x)
