"""Making forecasts as sure as the trials show that they may be."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from muntin.inventory.surf import forecast as forecasts
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.forecast import HIGH, LOW, MIDDLE, QUANTILES

COVERAGE = 0.9


@dataclass
class Calibration:
    """For a discrete column, a `power` of the probabilities and the `tail` that an interval leaves on each side.

    For other numbers, a `stretch` of the quantiles about their median.
    """

    column: Column
    power: float = 1.0
    tail: float = 0.05
    stretch: float = 1.0

    @classmethod
    def fit(cls, column: Column, forecast: np.ndarray, asked: np.ndarray, gap_sizes: np.ndarray) -> Calibration:
        """A few large gaps are right or wrong as wholes, so their intervals aim half a standard error higher."""
        found, mine = cls(column), (np.arange(len(asked)), column.codes[asked])
        if column.discrete:

            def surprise(power: float) -> float:
                return float(-np.log(cls(column, power).apply(forecast)[mine]).sum()) + 5 * np.log(power) ** 2

            found.power = minimize_scalar(surprise, bounds=(0.3, 2), options={"xatol": 0.02}).x
        if column.numeric:
            margin = min(0.04, 0.5 * np.sqrt(COVERAGE * (1 - COVERAGE)) * np.linalg.norm(gap_sizes) / gap_sizes.sum())
            wanted, narrow, wide = min(1.0, COVERAGE * (1 + 1 / len(np.unique(asked))) + margin), 0.0, 1.0
            for _ in range(12):
                width = (narrow + wide) / 2
                enough = found._widened(width).coverage(forecast, asked) >= wanted
                narrow, wide = (narrow, width) if enough else (width, wide)
            found = found._widened(wide)
        return found

    def _widened(self, width: float) -> Calibration:
        # Whole numbers lie on an interval's ends so often that the usual tails would hold far more than 90%.
        return Calibration(self.column, self.power, 0.4 * (1 - width) ** 2, 0.3 * 30**width)

    def apply(self, forecast: np.ndarray) -> np.ndarray:
        if self.column.discrete:
            raised = forecast ** np.float32(self.power)
            return np.asarray(raised / raised.sum(1, keepdims=True))
        middle = forecast[:, MIDDLE, None]
        least = 0.02 * (QUANTILES - 0.5) * max(self.stretch - 1, 0)  # Donors that all agree would stretch to nothing.
        return np.asarray(middle + (forecast - middle) * self.stretch + least, np.float32)

    def interval(self, calibrated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tails = (self.tail, 1 - self.tail) if self.column.discrete else QUANTILES[[LOW, HIGH]]
        low, high = (forecasts.at(self.column, calibrated, np.full(len(calibrated), tail)) for tail in tails)
        return low, high

    def coverage(self, forecast: np.ndarray, asked: np.ndarray) -> float:
        (low, high), truth = self.interval(self.apply(forecast)), self.column.levels[self.column.codes[asked]]
        return float(((low <= truth) & (truth <= high)).mean())
