"""A window's structure as a few numbers, and the paper's nine types and six parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from muntin.files.pictures import Box

PATCH = 64
"""The side of a window patch, in pixels."""

TYPES = tuple(f"{rows}x{cols}" for rows in ("1", "2", "3+") for cols in ("1", "2", "3+"))
"""The nine types, rows by columns. A type's index is its class."""

COMMON_TYPES = ("1x1", "1x2", "2x1", "2x2", "2x3+", "3+x2")
"""The six types with ten or more labels on CMP's test façades."""

MAX_PANES = 64
"""The most rows or columns that a window can have."""


@dataclass(frozen=True)
class Structure:
    """How a window is divided. None stands for unknown.

    Args:
        rows: Panes from top to bottom.
        cols: Panes in the row that has most.
        transom: Where the bar of a two-row window sits, as a share of the height from the top.
        top_cols: Panes in the top row; fewer than `cols` in a T-window.
        arch: Whether the top is rounded.
    """

    rows: int
    cols: int
    transom: float | None = None
    top_cols: int | None = None
    arch: bool | None = None

    def __post_init__(self) -> None:
        if not (1 <= self.rows <= MAX_PANES and 1 <= self.cols <= MAX_PANES):
            raise ValueError(f"rows and columns must be from 1 to {MAX_PANES}")
        if self.transom is not None and not (self.rows == 2 and 0 < self.transom < 1):
            raise ValueError("a transom needs two rows, and lies between 0 and 1")
        if self.top_cols is not None and not (self.cols if self.rows == 1 else 1) <= self.top_cols <= self.cols:
            raise ValueError(f"a {self.rows}x{self.cols} window cannot have {self.top_cols} panes in its top row")

    @property
    def type(self) -> int:
        """The index in `TYPES`."""
        return 3 * (min(self.rows, 3) - 1) + min(self.cols, 3) - 1

    @property
    def cell(self) -> tuple[float, float]:
        """A cell's width and height as shares of the window's. Of two rows it is the top one's, NaN if unknown."""
        return 1 / self.cols, (self.transom or math.nan) if self.rows == 2 else 1 / self.rows

    def parameters(self, box: Box) -> tuple[float, ...]:
        """The paper's six numbers for this window in `box`: two corners, then a cell's width and height."""
        return *box, (box[2] - box[0]) * self.cell[0], (box[3] - box[1]) * self.cell[1]

    @classmethod
    def from_parameters(cls, type: int, parameters: Sequence[float]) -> Structure:
        """The structure that a type and six parameters describe. "3+" counts as window size over cell size."""
        x0, y0, x1, y1, cell_width, cell_height = parameters

        def count(kind: int, size: float, cell: float) -> int:
            return kind + 1 if kind < 2 else min(max(round(size / max(cell, 1e-6)), 3), MAX_PANES)

        rows = count(type // 3, y1 - y0, cell_height)
        transom = min(max(cell_height / max(y1 - y0, 1e-6), 0.05), 0.95) if rows == 2 else None
        return cls(rows, count(type % 3, x1 - x0, cell_width), transom)
