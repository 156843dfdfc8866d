"""One attribute of every building, in the forms that the methods work with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

FEW_VALUES = 24
"""Numbers with no more distinct values than this, such as storeys, get a probability for each."""


@dataclass(eq=False)
class Column:
    """Numbers or classes.

    Attributes:
        name: The column's name.
        levels: Its distinct values: numbers in rising order, or classes from the commonest.
        codes: Each building's place in `levels`, or -1 where it is unknown.
        numeric: Whether the levels are numbers.
    """

    name: str
    levels: np.ndarray
    codes: np.ndarray
    numeric: bool

    @classmethod
    def of(cls, values: pd.Series) -> Column:
        """From a series of numbers, or of anything else as classes."""
        numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        codes, levels = pd.factorize(values.astype(float) if numeric else values, sort=True)
        if not numeric:
            order = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(levels)), stable=True)
            codes, levels = np.append(order.argsort(), -1)[codes], levels[order]
        return cls(str(values.name), np.asarray(levels), codes.astype(np.int32), numeric)

    @cached_property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    @cached_property
    def shares(self) -> np.ndarray:
        """How common each level is."""
        return np.bincount(self.codes[self.known], minlength=len(self.levels)) / self.known.sum()

    @cached_property
    def discrete(self) -> bool:
        """Whether the unknown values will be among the known ones."""
        return not self.numeric or len(self.levels) <= max(1, min(FEW_VALUES, self.known.sum() / 3))

    @cached_property
    def decimals(self) -> int:
        """How many the known numbers are written with."""
        fitting = (count for count in range(9) if np.allclose(self.levels.round(count), self.levels, rtol=1e-7, atol=0))
        return next(fitting, 9)

    @cached_property
    def scale(self) -> np.ndarray:
        """The levels on an even scale: centred, of unit spread, and with a long tail, as of areas, drawn in."""
        low, middle, high = self.levels[np.searchsorted(self.shares.cumsum(), (0.1, 0.5, 0.9))].astype(float)
        spread = (high - low) or np.ptp(self.levels) or 1.0
        even = np.arcsinh((self.levels - middle) / spread * 2)
        return even / (np.sqrt(self.shares @ (even - self.shares @ even) ** 2) or 1)

    @cached_property
    def scaled(self) -> np.ndarray:
        """Each building's value on the even scale, or NaN."""
        return np.append(self.scale, np.nan).astype(np.float32)[self.codes]

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """Numbers from the even scale, rounded like the known ones and within their range."""
        return np.interp(scaled, self.scale, self.levels).round(self.decimals)

    def signals(self, most: int) -> np.ndarray:
        """(buildings, n) numbers that can be averaged: the scaled value, or being in each of the commonest classes."""
        if self.numeric:
            return self.scaled[:, None]
        count = 1 if len(self.levels) < 3 else min(most, len(self.levels))
        return np.where(self.known[:, None], self.codes[:, None] == np.arange(count), np.nan).astype(np.float32)
