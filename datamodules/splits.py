"""Which side of a split each window is on."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from muntin.datamodules.store import SUBSETS, Store

TRAIN, VAL, TEST = range(len(SUBSETS))
LEFT_OUT = -1
HELD_OUT_SHARE = 0.15


def linked(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A number for each item, which it shares with all that are tied to it by an equal value in either array."""
    (firsts, first), (seconds, second) = (np.unique(values, return_inverse=True) for values in (some, others))
    nodes = len(firsts) + len(seconds)
    links = coo_array((np.ones(len(first)), (first, len(firsts) + second)), (nodes, nodes))
    return np.asarray(connected_components(links, directed=False)[1][first])


def split(store: Store, labelled: np.ndarray | None = None) -> np.ndarray:
    """Each window's side, with no building and no copy of a picture on two sides.

    Buildings that share a picture count as one. Those that the source does not place are ordered by their digest:
    of the ones with labels, the first 15% test and the next 15% validate. Where the source itself puts a building on
    two sides, the more held-out side keeps it and the other's windows are left out. `labelled` is the store's own
    mask by default.
    """
    table, labelled = store.table, store.labelled if labelled is None else labelled
    building = linked(table["group"], table["picture"])
    side = np.full(building.max(initial=-1) + 1, LEFT_OUT)
    np.maximum.at(side, building, table["subset"])
    free = np.unique(building[labelled & (side[building] <= TRAIN)])
    free = free[(side[free] == LEFT_OUT) | (VAL not in side)]
    held = max(1, round(len(free) * HELD_OUT_SHARE))
    unplaced = (side == LEFT_OUT).all()
    tested = held if unplaced and len(free) >= 3 else 0
    validated = held if VAL not in side and len(free) >= 2 else 0
    stated = np.where(np.isin(building, free[: tested + validated]), LEFT_OUT, table["subset"])
    side[free[:tested]], side[free[tested : tested + validated]] = TEST, VAL
    sides: np.ndarray = np.maximum(side, TRAIN)[building]
    sides[(stated != LEFT_OUT) & (stated != sides)] = LEFT_OUT
    return sides


def apart_from(store: Store, held_out: np.ndarray) -> np.ndarray:
    """A mask of the windows whose building shows none of the `held_out` table's pictures or façades."""
    table = store.table
    shared = np.isin(table["picture"], held_out["picture"]) | np.isin(table["facade"], held_out["facade"])
    return ~np.isin(table["group"], table["group"][shared])


def few_labels(types: np.ndarray, sides: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A mask of `count` random windows of each type (NaN with no label), of which the usual share validates.

    With one seed, a larger count keeps all that a smaller one does.
    """
    kept, order = np.zeros(len(types), bool), np.random.default_rng(seed).permutation(len(types))
    for kind in np.unique(types[~np.isnan(types)]):
        training, validating = (order[((types == kind) & (sides == side))[order]] for side in (TRAIN, VAL))
        validating = validating[: max(1, round(count * HELD_OUT_SHARE))]
        kept[validating] = kept[training[: count - len(validating)]] = True
    return kept
