"""The random-field engine: ordinary kriging from the nearest donors, under a fitted variogram."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from muntin.inventory.surf.gaps import Trial, nearest

KRIGED, WAVES = 24, 64


@dataclass
class Variogram:
    """A nugget and a sum of exponential structures. `reaches` are in metres, and `sills` has one for each."""

    nugget: float
    sills: np.ndarray
    reaches: np.ndarray

    @classmethod
    def fit(cls, places: np.ndarray, donors: np.ndarray, signals: np.ndarray, rng: np.random.Generator) -> Variogram:
        """Fit to pairs of near buildings, and of ever thinner samples, so that every distance has its share."""
        lags, halves, pool = [], [], rng.permutation(donors)
        while len(pool) > 1:
            trial = Trial(pool[:4000], pool)
            others = nearest(places, trial, min(8, len(pool) - 1))
            lags.append(np.linalg.norm(places[others] - places[trial.asked, None], axis=2).ravel())
            halves.append(((signals[others] - signals[trial.asked, None]) ** 2).sum(2).ravel() / 2)
            pool = pool[: len(pool) // 4 if len(pool) > 200 else 0]
        lag, half = np.concatenate(lags), np.concatenate(halves)
        bins = np.unique(np.floor(2 * np.log2(lag + 1)), return_inverse=True)[1]
        counts = np.bincount(bins)
        lag, half, weights = np.bincount(bins, lag) / counts, np.bincount(bins, half) / counts, np.sqrt(counts)
        reaches = np.geomspace(max(np.quantile(lags[0], 0.25), 1.0), max(lag.max(), 2.0), 5)
        basis = np.c_[np.ones(len(lag)), 1 - np.exp(-lag[:, None] / reaches)]
        parts = nnls(basis * weights[:, None], half * weights)[0]
        # Some nugget keeps the system solvable where buildings share a place.
        return cls(max(parts[0], 0.01 * parts.sum(), 1e-6), parts[1:][parts[1:] > 0], reaches[parts[1:] > 0])

    def covariance(self, lags: np.ndarray) -> np.ndarray:
        """Between two different buildings this far apart."""
        total = np.zeros_like(lags)
        for sill, reach in zip(self.sills.tolist(), self.reaches.tolist(), strict=True):
            total += sill * np.exp(lags * (-1 / reach))
        return total

    def weights(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (n, donors, 2) offsets in metres: the donors' weights, and the n standard deviations of the error."""
        x, y = np.moveaxis(offsets.astype(np.float32), 2, 0).copy()
        among = self.covariance(np.sqrt((x[:, None] - x[..., None]) ** 2 + (y[:, None] - y[..., None]) ** 2))
        among += np.float32(self.nugget) * np.eye(x.shape[1], dtype=np.float32)
        toward = self.covariance(np.hypot(x, y))
        simple, unit = np.moveaxis(np.linalg.solve(among, np.stack([toward, np.ones_like(toward)], 2)), 2, 0)
        pull = (1 - simple.sum(1)) / unit.sum(1)
        weights = simple + pull[:, None] * unit
        variance = self.nugget + self.sills.sum() - (weights * toward).sum(1) + pull
        return weights, np.sqrt(variance.clip(1e-12)).astype(np.float32)

    def simulate(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random field of unit variance with this correlation: noise, and waves drawn from each part's spectrum."""
        field = np.sqrt(self.nugget) * rng.standard_normal(len(places))
        for sill, reach in zip(self.sills, self.reaches, strict=True):
            waves = rng.standard_normal((WAVES, 2)) / np.abs(rng.standard_normal((WAVES, 1))) / reach
            for wave, phase in zip(waves, rng.uniform(0, 2 * np.pi, WAVES), strict=True):
                field += np.sqrt(2 * sill / WAVES) * np.cos((places @ wave + phase).astype(np.float32))
        return np.asarray(field / np.sqrt(self.nugget + self.sills.sum()))
