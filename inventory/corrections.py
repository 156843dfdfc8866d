"""A person's corrections, which come before every source."""

from pathlib import Path

import pandas as pd

from muntin.files.errors import InputError, require
from muntin.inventory.mapping import find_column
from muntin.inventory.tables.cells import as_text
from muntin.inventory.tables.read import read_table
from muntin.inventory.values import read_values
from muntin.inventory.vocabulary import VALUES, squash


def correct(buildings: pd.DataFrame, path: Path) -> None:
    """Set the values that a table gives, by the inventory's own ids, names and units."""
    table = read_table(path)
    ids = as_text(table[find_column(table, "id", str(path))])
    rows = ids.map(pd.Series(buildings.index, buildings["id"]))
    for id in [*ids[rows.isna()], *ids[ids.duplicated()]][:1]:
        raise InputError(f"{path}: {id} is not one building of the inventory, or is listed twice")
    names = {name: column for name in VALUES for column in table if squash(column) == squash(name)}
    require(names, f"{path}: it has no column named for an attribute, such as year_built")
    for name, column in names.items():
        values = read_values(name, table[column])
        for cell in as_text(table[column])[values.isna()].dropna()[:1]:
            raise InputError(f"{path}: {cell!r} is no value of {name}")
        values = values.set_axis(rows).dropna()
        given = {name: values, f"{name}_source": pd.Series("record", values.index)}
        given |= {f"{name}_table": pd.Series("corrections", values.index)} if f"{name}_table" in buildings else {}
        for key, cells in given.items():
            buildings[key] = cells.reindex(buildings.index).fillna(buildings[key]) if key in buildings else cells
