"""Arrays that have a row for each of the same things."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass
class Rows:
    """The base of a dataclass whose fields are arrays of one length. They are indexed and joined together."""

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)]

    def __len__(self) -> int:
        return len(self._arrays()[0])

    def __getitem__(self, some: np.ndarray | slice) -> Self:
        return type(self)(*(array[some] for array in self._arrays()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))
