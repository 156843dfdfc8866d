"""Trials: known values hidden in the shapes of the real gaps, so that a method can learn from them and be judged."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

FOLDS, PROBES = 8, 3000


@dataclass
class Trial:
    """Buildings to be answered, `asked`, from those in `donors`. None is ever its own donor."""

    asked: np.ndarray
    donors: np.ndarray


def nearest(places: np.ndarray, trial: Trial, count: int) -> np.ndarray:
    """The (asked, count) donors nearest in `places`, nearest first."""
    return Search(places, trial.donors).find(trial.asked, places[trial.asked], count)


class Search:
    """Finds the donors nearest to a point, in a space of any dimension."""

    def __init__(self, points: np.ndarray, donors: np.ndarray) -> None:
        self.donors, self.tree = donors, tree_of(points[donors])

    def find(self, asked: np.ndarray, points: np.ndarray, count: int, slack: float = 0) -> np.ndarray:
        """(asked, count) donors, nearest first, without the asked building. Where there are too few, they repeat."""
        usable = min(count + 1, len(self.donors))
        found = self.donors[self.tree.query(points, np.arange(1, usable + 1), eps=slack)[1]]
        found = np.take_along_axis(found, (found == asked[:, None]).argsort(axis=1, stable=True), 1)
        return found[:, np.arange(count) % (usable - 1)]


def tree_of(places: np.ndarray) -> KDTree:
    return KDTree(places, leafsize=24, balanced_tree=False, compact_nodes=False)


def squares(places: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    """A number for each place's map square, on a grid that starts anywhere. Their order is random."""
    cells = np.floor(places / side + rng.random(2)).astype(np.int64)
    numbers = np.unique(cells[:, 0] * 2**31 + cells[:, 1], return_inverse=True)[1]
    return rng.permutation(numbers.max() + 1)[numbers]


def gap_shapes(
    places: np.ndarray, known: np.ndarray, missing: np.ndarray, rng: np.random.Generator
) -> dict[float, float]:
    """The real gaps as a mixture of hidden map squares: each side's share. A side of 0 is single buildings.

    A gap's depth is how many buildings are nearer than its third known neighbour. The mixture is the one whose
    depths are most like the real ones.
    """
    donors = np.flatnonzero(known)
    if len(donors) < 5 * FOLDS:
        return {0.0: 1.0}
    everyone = tree_of(places)

    def depths(trials: list[Trial]) -> np.ndarray:
        found = []
        for trial in trials:
            asked = rng.permutation(trial.asked)[: PROBES // len(trials)]
            third = nearest(places, Trial(asked, trial.donors), 3)[:, -1]
            reach = np.linalg.norm(places[third] - places[asked], axis=1) * (1 - 1e-9)
            found.append(everyone.query_ball_point(places[asked], reach, return_length=True, workers=-1))
        return np.log2(np.concatenate(found).clip(3))

    steps = np.arange(1.75, 22, 0.5)
    real = depths([Trial(missing, donors)])
    sides, tried = [0.0], [depths([Trial(donors, donors)])]
    some = places[rng.choice(donors, min(len(donors), PROBES), replace=False)]
    spacing, extent = np.median(everyone.query(some, [6])[0]), np.ptp(places[donors], axis=0).max()
    side = max(2 * spacing, extent / 1e4)
    while 0 < side < extent / 2 and np.median(tried[-1]) < np.quantile(real, 0.95):
        if trials := _square_trials(places, donors, side, max(PROBES, min(len(donors), 4 * PROBES)), rng):
            sides.append(side)
            tried.append(depths(trials))
        side *= 1.8
    curves = np.array([(found[:, None] <= steps).mean(0) for found in (real, *tried)])
    shares = nnls(curves[1:].T, curves[0])[0] + 1e-9
    shares = np.where(shares / shares.sum() < 0.1, 0, shares)
    return {side: float(share / shares.sum()) for side, share in zip(sides, shares, strict=True) if share}


def make_trials(
    places: np.ndarray, known: np.ndarray, shapes: dict[float, float], count: int, rng: np.random.Generator
) -> list[Trial]:
    """Trials that ask for about `count` buildings in all. A small table is asked again under other squares."""
    donors, trials = np.flatnonzero(known), []
    for side, share in shapes.items():
        if not side:
            asked = rng.permutation(donors)[: round(share * min(count, len(donors) * (1 if share == 1 else 3)))]
            trials.append(Trial(asked, donors))
            continue
        wanted = share * min(count, 3 * len(donors))
        rounds = int(np.ceil(wanted / len(donors)))
        for _ in range(rounds):
            trials += _square_trials(places, donors, side, wanted / rounds, rng)
    return trials or [Trial(rng.permutation(donors)[:count], donors)]


def _square_trials(
    places: np.ndarray, donors: np.ndarray, side: float, count: float, rng: np.random.Generator
) -> list[Trial]:
    folds = squares(places[donors], side, rng) % FOLDS
    used = min(FOLDS, int(np.ceil(2 * FOLDS * count / len(donors))))
    share = min(1, count / max((folds < used).sum(), 1))
    trials = [
        Trial(donors[(folds == fold) & (rng.random(len(donors)) < share)], donors[folds != fold])
        for fold in range(used)
    ]
    return [trial for trial in trials if len(trial.asked) and len(trial.donors) > 3]
