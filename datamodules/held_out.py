"""Which buildings or cities validate and test a classifier."""

import numpy as np

from muntin.datamodules.splits import LEFT_OUT, TEST, TRAIN, VAL


def split_groups(
    groups: np.ndarray, labels: np.ndarray, keys: np.ndarray, stated: np.ndarray, shares: tuple[float, float], fold: int
) -> np.ndarray:
    """Each picture's side, with no group on two sides and each class on all sides as far as its groups go.

    Args:
        groups: For each picture, a number for what must stay together.
        labels: Its class.
        keys: A digest, by which the groups are ordered.
        stated: Its side where the source says, and otherwise LEFT_OUT. If a group is put on two sides, the more
            held-out one keeps it, and the other's pictures are left out.
        shares: Of each class's groups, the share that tests, and the share of the rest that validates.
        fold: Which stretch of that order tests.
    """
    _, groups = np.unique(groups, return_inverse=True)
    count, classes = groups.max() + 1, np.bincount(labels)
    side, key = np.full(count, LEFT_OUT), np.full(count, np.iinfo(np.int64).max)
    np.maximum.at(side, groups, stated)
    np.minimum.at(key, groups, keys)
    # A group counts for its rarest class, which needs it most.
    rarest = np.full(count, len(classes))
    np.minimum.at(rarest, groups, classes.argsort(stable=True).argsort()[labels])

    test_share = shares[0] * (side == LEFT_OUT).all()
    free = (side == LEFT_OUT) | ((side == TRAIN) & (VAL not in side))
    moved = np.zeros(count, bool)
    for kind in np.unique(rarest[free]):
        members = np.flatnonzero(free & (rarest == kind))
        members = members[key[members].argsort()]
        n = len(members)
        first, last = (round(edge * test_share * n) for edge in (fold, fold + 1))
        tested = min(max(last - first, int(test_share > 0 and not fold)), max(n - 2, 0))
        validated = min(max(round(shares[1] * (n - tested)), 1), n - tested - 1) * (VAL not in stated)
        members = np.roll(members, -first)
        side[members[:tested]], side[members[tested : tested + validated]] = TEST, VAL
        moved[members[: tested + validated]] = True
    sides: np.ndarray = np.maximum(side, TRAIN)[groups]
    sides[(stated != LEFT_OUT) & (stated != sides) & ~moved[groups]] = LEFT_OUT
    return sides


def one_side_each(groups: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """`sides`, leaving out each picture whose group is also on a more held-out side."""
    furthest = np.full(groups.max() + 1, LEFT_OUT)
    np.maximum.at(furthest, groups, sides)
    return np.where(sides == furthest[groups], sides, LEFT_OUT)
