"""Gradient boosting on a building's other columns, its surroundings and what its donors say."""

import lightgbm
import numpy as np
from scipy.special import expit, logit

from muntin.files.parallel import cores
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.evidence import SHOWN, Evidence
from muntin.inventory.surf.forecast import MIDDLE

CANDIDATES = 5
SETTINGS = {
    "learning_rate": 0.08,
    "num_leaves": 24,
    "feature_fraction": 0.3,
    "lambda_l2": 5,
    "max_bin": 63,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


class Boosting:
    """A number's median is learnt outright. Of a discrete column, each likely level's odds are corrected."""

    def __init__(self, column: Column, evidence: Evidence, seed: int) -> None:
        self.column, asked = column, evidence.donors.asked
        if column.discrete:
            (rows, levels), features, odds = self._candidates(evidence)
            data = lightgbm.Dataset(features, column.codes[asked[rows]] == levels, init_score=odds)
        else:
            data = lightgbm.Dataset(evidence.features, column.scaled[asked])
        objective, rounds = ("binary", 80) if column.discrete else ("l1", 150)
        # A small table can afford more and finer trees.
        scale = float(np.clip(len(evidence) / 10_000, 0.4, 1))
        own = {"objective": objective, "min_data_in_leaf": round(25 * scale), "seed": seed, "num_threads": cores()}
        self.model = lightgbm.train(SETTINGS | own, data, round(rounds / scale))

    def __call__(self, evidence: Evidence) -> np.ndarray:
        alike = evidence.forecasts["alike"]
        if not self.column.discrete:
            middle = self.model.predict(evidence.features, num_threads=1)
            return np.asarray(alike + (middle - alike[:, MIDDLE])[:, None], np.float32)
        cells, features, odds = self._candidates(evidence)
        chances = _start(evidence)
        chances[cells] = expit(self.model.predict(features, raw_score=True, num_threads=1) + odds)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def _candidates(self, evidence: Evidence) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray, np.ndarray]:
        """One row of features for each pair of a building and one of its likeliest levels, and the odds so far."""
        start = _start(evidence)
        top = np.argsort(-start, 1)[:, :CANDIDATES]
        rows, rank = np.nonzero((np.take_along_axis(start, top, 1) > 0.01) | (np.arange(top.shape[1]) == 0))
        cells = rows, top[rows, rank]
        said = [forecast[cells] for forecast in evidence.forecasts.values()]
        features = np.column_stack([evidence.features[rows], *said, cells[1], rank]).astype(np.float32)
        return cells, features, logit(start[cells].clip(1e-4, 1 - 1e-4))


class Direct:
    """A discrete column's commonest levels, straight from a building's place, other columns and nearest neighbours.

    It knows nothing of the likeness weights, so it errs where `Boosting` does not.
    """

    def __init__(self, column: Column, evidence: Evidence, seed: int) -> None:
        self.levels = np.argsort(-column.shares, stable=True)[:SHOWN]
        rows, labels = np.nonzero(column.codes[evidence.donors.asked, None] == self.levels)
        own = {"objective": "multiclass", "num_class": len(self.levels), "seed": seed, "num_threads": cores()}
        own |= {"feature_fraction": 0.7, "min_data_in_leaf": 15, "max_bin": 255, "lambda_l2": 2, "learning_rate": 0.1}
        self.model = lightgbm.train(SETTINGS | own, lightgbm.Dataset(self._features(evidence)[rows], labels), 55)

    def __call__(self, evidence: Evidence) -> np.ndarray:
        chances = evidence.forecasts["alike"].copy()
        common = chances[:, self.levels].sum(1, keepdims=True)
        chances[:, self.levels] = common * self.model.predict(self._features(evidence), num_threads=1)
        return chances

    def _features(self, evidence: Evidence) -> np.ndarray:
        return np.hstack([evidence.own, evidence.forecasts["neighbours"][:, self.levels]])


def _start(evidence: Evidence) -> np.ndarray:
    forecasts = evidence.forecasts
    return np.asarray(0.88 * forecasts["alike"] + 0.07 * forecasts["lookalikes"] + 0.05 * forecasts["neighbours"])
