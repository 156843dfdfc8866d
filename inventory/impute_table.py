"""`inventory impute` on any table, which keeps its own rows, columns and words."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from muntin.files.atomic import write_text
from muntin.files.errors import require
from muntin.files.words import counted
from muntin.inventory.impute import FEWEST, MOST_CLASSES, drawn, fill_gaps, is_clue, with_answers
from muntin.inventory.mapping import find_column, listed
from muntin.inventory.places import middles, place_columns, read_points, read_shapes
from muntin.inventory.surf.fill import Method
from muntin.inventory.tables.cells import as_numbers, as_text, holds_numbers, is_text, is_total, is_whole
from muntin.inventory.tables.read import read_table
from muntin.inventory.tables.write import DRIVERS, check_suffix, write_table
from muntin.inventory.values import is_possible
from muntin.inventory.vocabulary import ATTRIBUTES, NEVER_FILLED, meaning, squash

log = logging.getLogger(__name__)

MARKS = (0, -1, -9, -99, -999, -9999, 999, 9999)
"""What tables write for an unknown number. Any other value is the user's, however odd."""


def impute_table(
    path: Path,
    out: Path,
    names: Sequence[str],
    classes: Sequence[str],
    method: Method,
    draws: int,
    seed: int,
    probabilities: bool,
    place: Mapping[str, str | None],
) -> list[Path]:
    """See the command. `place` has its `lon`, `lat`, `crs` and `layer`."""
    check_suffix(out)
    require(out.resolve() != path.resolve(), f"{path}: --out must be another file")
    table, where = read_table(path, place["layer"]), str(path)
    targets = {find_column(table, name, where): name for name in names}
    as_classes = {find_column(table, name, where) for name in classes}
    given = {key: find_column(table, name, where) for key in ("lon", "lat") if (name := place[key])}
    located = place_columns(table, given, where, "choose with --{key} {column}")
    require(
        located,
        f"{path}: no coordinates or shapes among {listed(table)}; name them with --lon and --lat",
    )
    by_shape = "lon" not in located or (hasattr(table, "to_crs") and not given)
    shapes = read_shapes(table, located, place["crs"], where) if by_shape else None
    points = read_points(table, located, place["crs"], where) if shapes is None else middles(shapes)

    known, gaps = {}, {}
    for column in table.columns.drop([*located.values()]):
        if column in targets or not (
            meaning(column) in ("id", "parcel")
            or squash(column) in ("index", "column1")
            or table[column].dtype.name == "geometry"
        ):
            values, unknown = _values(table, column, column in as_classes, where if column in targets else None)
            if column in targets:
                gaps[column] = unknown.to_numpy()
            if column in targets or is_clue(values, table.columns):
                known[column] = values
    for column, name in targets.items():
        require(column in known, f"{path}: {column} places the rows, and cannot be filled")
        require(
            meaning(column) not in NEVER_FILLED and squash(column) != "screening",
            f"{path}: {column} is never imputed: only a picture or a visit can tell",
        )
        require(known[column].count() >= FEWEST, f"{path}: {column} has fewer than {FEWEST} known values to learn from")
        too_many = not pd.api.types.is_float_dtype(known[column]) and known[column].nunique() > MOST_CLASSES
        require(
            not too_many, f"{path}: {column} has over {MOST_CLASSES} different values, and they are not all numbers"
        )
        added = [f"{name}_{part}" for part in ("low", "high", "confidence") if f"{name}_{part}" in table]
        require(
            f"{name}_source" in table or not added,
            f"{path}: it has a column {''.join(added[:1])} of its own; rename that",
        )

    rows = ~is_total(table) | ~np.isnan(points[:, 0])
    gaps = {column: mask & rows for column, mask in gaps.items()}
    answers = fill_gaps(pd.DataFrame(known).where(pd.Series(rows), axis=0), points, gaps, method, seed)
    for column, name in targets.items():
        numeric = pd.api.types.is_float_dtype(known[column])
        table = with_answers(table, column, name, answers.get(column), numeric)
        if column not in answers:
            log.info("%s: no gaps", column)
        elif probabilities and not numeric:
            table = table.assign(**answers[column].probabilities().add_prefix(f"{name}_p_"))
    if out.suffix.lower() != ".csv":
        table = _typed(table, shapely.points(points) if shapes is None else shapes, out.suffix.lower() in DRIVERS)
    written = [write_table(table, out), out.with_suffix(".report.json")]
    write_text(
        written[1], json.dumps({targets[column]: answer.report for column, answer in answers.items()}, indent=2) + "\n"
    )
    for number in range(1, draws + 1):
        written.append(
            write_table(drawn(table, answers, seed, number), out.with_suffix(f".draw{number:03}{out.suffix}"))
        )
    return written


def _values(table: pd.DataFrame, column: str, as_class: bool, where: str | None) -> tuple[pd.Series, pd.Series]:
    """A column's usable numbers or classes, and a mask of its gaps. With `where`, what is odd in it is reported."""
    cells, meant = table[column], meaning(column)
    text = as_text(cells) if is_text(cells) or pd.api.types.is_bool_dtype(cells) else cells
    if meant:
        numeric = ATTRIBUTES[meant].kind == "number" and 2 * as_numbers(text).count() >= text.count()
    else:
        numeric = holds_numbers(text, 0.9)
    if as_class or not numeric:
        values, unknown = text if is_text(cells) else cells.astype(object).where(cells.notna()), text.isna()
    else:
        values, unknown = as_numbers(text), text.isna()
        blank, odd = values.isin(MARKS) & ~is_possible(str(meant), values) & bool(meant), values.isna() & ~unknown
        blank &= not (values[~blank] < 0).any()  # Among other negative numbers, these are measurements too.
        if meant not in ("year_built", "stories"):  # A size of 0 may be a vacant lot's, so it is not replaced.
            odd, blank = odd | (blank & values.eq(0)), blank & values.ne(0)
        if where and blank.any():
            log.info("%s: %s such as %g count as unknown", column, counted(blank.sum(), "value"), values[blank].iloc[0])
        if where and odd.any():
            log.warning(
                "%s: %s such as %r stay as they are, and teach nothing. Blank them to have them filled",
                column,
                counted(odd.sum(), "value"),
                text[odd].iloc[0],
            )
        values, unknown = values.mask(blank | odd), unknown | blank
    if f"{column}_source" in table:  # A guess is no evidence for another.
        values = values.mask(table[f"{column}_source"].eq("imputed"))
    return values, unknown


def _typed(table: pd.DataFrame, shapes: np.ndarray, needs_shapes: bool) -> pd.DataFrame:
    """For a format with types: text that is all numbers as numbers, and the rows' shapes."""
    import geopandas

    for column in table.columns:
        if table[column].dtype == "str" and holds_numbers(table[column]) and meaning(column) not in ("parcel", "zip"):
            numbers = as_numbers(table[column])
            if numbers.abs().max() < 2**53:
                table[column] = (
                    numbers.astype("Int64") if is_whole(numbers) and not column.endswith("_confidence") else numbers
                )
    if hasattr(table, "to_crs") or ("geometry" in table and not needs_shapes):
        return table
    shapes = np.where(np.isfinite(shapely.bounds(shapes)).all(1), shapes, np.array(None))
    return geopandas.GeoDataFrame(table.rename(columns={"geometry": "geometry_text"}), geometry=shapes, crs=4326)
