"""Filling a table's gaps with SURF."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from muntin.inventory.places import Plane
from muntin.inventory.surf.column import Column
from muntin.inventory.surf.fill import Filled, Method, fill
from muntin.inventory.surf.town import Town
from muntin.inventory.tables.cells import is_whole

log = logging.getLogger(__name__)

FEWEST, MOST_CLASSES = 5, 300


@dataclass
class Answer:
    """One column's gaps, filled: in up to two `parts`, for the rows with a place and for those without."""

    parts: list[tuple[np.ndarray, Filled]] = field(default_factory=list)

    def table(self) -> pd.DataFrame:
        """For the filled rows: `value`, and `low` and `high` or `confidence`."""
        return pd.concat(pd.DataFrame({"value": part.values, **part.parts}, rows) for rows, part in self.parts)

    def probabilities(self) -> pd.DataFrame:
        """For the filled rows of a column of classes, each class's probability."""
        frames = (pd.DataFrame(part.forecast.astype(float), rows, part.column.levels) for rows, part in self.parts)
        return pd.concat(frames).fillna(0).round(3)

    def draw(self, rng: np.random.Generator) -> pd.Series:
        return pd.concat(pd.Series(part.draw(rng), rows) for rows, part in self.parts)

    @property
    def report(self) -> dict[str, object]:
        first, *others = (part.report for _, part in self.parts)
        return first | ({"without_a_place": others[0]} if others else {})


def fill_gaps(
    known: pd.DataFrame, points: np.ndarray, gaps: Mapping[str, np.ndarray], method: Method = "blend", seed: int = 0
) -> dict[str, Answer]:
    """Fill the rows that `gaps` marks for each column.

    Args:
        known: Numbers and classes, missing where unknown. The columns that `gaps` does not name serve as clues.
        points: (rows, 2) longitudes and latitudes, or NaN.
        gaps: A mask of rows for each column to fill. It needs `FEWEST` known values.
        method: `blend`, one engine alone, or `all`.
        seed: Of the trials.
    """
    placed, answers = ~np.isnan(points[:, 0]), {name: Answer() for name, mask in gaps.items() if mask.any()}
    here = {name: gaps[name] & placed & (known[name][placed].count() >= FEWEST) for name in answers}
    # A row with no place is filled from its other columns alone, in a town where places mean nothing.
    for rows, asked, places in (
        (np.flatnonzero(placed), here, lambda: Plane(points).metres(points[placed])),
        (
            np.arange(len(known)),
            {name: gaps[name] & ~here[name] for name in answers},
            lambda: np.random.default_rng(seed).random((len(known), 2)) * 1e4,
        ),
    ):
        if any(mask.any() for mask in asked.values()):
            columns = {name: Column.of(values) for name, values in known.iloc[rows].items() if values.notna().any()}
            town = Town(places(), list(columns.values()))
            for name in (name for name, mask in asked.items() if mask.any()):
                missing = np.flatnonzero(asked[name][rows])
                answers[name].parts.append((rows[missing], fill(town, columns[name], missing, method, seed)))
    for name, answer in answers.items():
        for number, (rows, part) in enumerate(answer.parts):
            error = part.report["expected_error"]
            expected = (
                f"a mean error of {error:,.{0 if error > 100 else 2}f}" if part.column.numeric else f"{error:.0%} wrong"
            )
            blend = ", ".join(f"{method} {share:.0%}" for method, share in part.report["blend"].items())
            log.info(
                "%s: filled %s%s; expect %s (%s)", name, f"{len(rows):,}", " with no place" * number, expected, blend
            )
    return answers


def with_answers(table: pd.DataFrame, column: str, name: str, answer: Answer | None, numeric: bool) -> pd.DataFrame:
    """`table` with `column` filled, and beside it `name`'s source and its interval or confidence."""
    parts = ("low", "high") if numeric else ("confidence",)
    found = answer.table() if answer else pd.DataFrame(columns=["value", *parts], dtype=float)
    source = table.get(f"{name}_source", pd.Series("record", table.index)).astype("str")
    added = {
        column: put(table[column], found["value"]),
        f"{name}_source": source.mask(table.index.isin(found.index), "imputed"),
    }
    for part in parts:
        added[f"{name}_{part}"] = put(table.get(f"{name}_{part}", pd.Series(np.nan, table.index)), found[part])
        if numeric and is_whole(added[f"{name}_{part}"]):
            added[f"{name}_{part}"] = added[f"{name}_{part}"].astype("Int64")
    return table.assign(**added)


def put(cells: pd.Series, values: pd.Series) -> pd.Series:
    """`cells` with some replaced, still as text or as numbers."""
    if not len(values):
        return cells
    if pd.api.types.is_string_dtype(cells.dropna()) and pd.api.types.is_numeric_dtype(values) and cells.notna().any():
        values = values.astype("str").str.removesuffix(".0")
    whole = pd.api.types.is_integer_dtype(cells) and (values.astype(float) % 1 == 0).all()
    kind = float if pd.api.types.is_integer_dtype(cells) and not whole else cells.dtype
    changed = cells.astype(object)
    changed.loc[values.index] = values.to_numpy(object)
    return changed.astype(kind)


def drawn(table: pd.DataFrame, columns: Mapping[str, Answer], seed: int, number: int) -> pd.DataFrame:
    """One plausible inventory: `table` with a draw in place of each best guess."""
    rng = np.random.default_rng([seed, number])
    return table.assign(**{column: put(table[column], answer.draw(rng)) for column, answer in columns.items()})


def is_clue(values: pd.Series, others: Sequence[str]) -> bool:
    """Whether a column may tell of another: not a name, a running number, or what an earlier filling added."""
    stem, _, ending = str(values.name).rpartition("_")
    if stem.lower() in map(str.lower, others) and ending in ("source", "low", "high", "confidence", "table"):
        return False
    count = values.nunique()
    if pd.api.types.is_float_dtype(values):
        return count > 1 and not (count == len(values) and values.is_monotonic_increasing)
    return 1 < count <= min(MOST_CLASSES, values.count() / 3)
