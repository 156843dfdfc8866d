"""CSV, Excel, GeoJSON, GeoPackage, Shapefile and Parquet, as a data frame."""

import csv
import logging
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from muntin.files.errors import InputError, require
from muntin.files.tables import HEADER_WITHIN, SEPARATORS
from muntin.inventory.tables.cells import as_numbers, has_units_row, unguarded, with_decimal_points

log = logging.getLogger(__name__)

FORMAT = 1
MAX_BYTES, MAX_COLUMNS = 2**32, 2000


def read_table(path: Path, layer: str | None = None) -> pd.DataFrame:
    """A table's rows. Of CSV and Excel the cells are text; a file with shapes gives a GeoDataFrame.

    Args:
        path: The file.
        layer: The sheet or layer, where there are several.
    """
    suffix = path.suffix.lower()
    require(path.is_file(), f"{path}: no such file")
    require(suffix in READERS, f"{path}: not a table that Muntin reads ({', '.join(READERS)})")
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_BYTES, f"{path}: over the limit of {MAX_BYTES >> 30} GiB")
        with warnings.catch_warnings(action="ignore"):
            table = READERS[suffix](path, layer)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except InputError, MemoryError:
        raise
    except Exception as error:  # Five libraries, each with errors of its own.
        raise InputError(f"{path}: cannot be read ({' '.join(str(error).split())[:200]})") from None
    require(len(table), f"{path}: the table has no rows")
    if READERS[suffix] in (_read_text, _read_sheet) and has_units_row(table):
        log.info("%s: the row below the header is taken for units, and left out", path)
        table = table.iloc[1:].reset_index(drop=True)
    if "muntin_format" in table:
        newest = as_numbers(table["muntin_format"]).max()
        require(not newest > FORMAT, f"{path}: inventory format {newest:g} needs a newer Muntin")
    return table


def _read_text(path: Path, layer: str | None) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(iter(lambda: file.readline(2**20), ""), 10 * HEADER_WITHIN))
    tops = {mark: list(csv.reader((line[: 2**12] for line in lines), delimiter=mark)) for mark in SEPARATORS}
    separator = max(tops, key=lambda mark: _evenness(tops[mark]))
    width = max(map(len, tops[separator]), default=0)
    require(width, f"{path}: the file is empty")
    require(width <= MAX_COLUMNS, f"{path}: over the limit of {MAX_COLUMNS:,} columns")
    start = _header_row(tops[separator], path)
    options = {"dtype": "str", "keep_default_na": False, "na_values": [""], "skipinitialspace": True}
    table = pd.read_csv(path, sep=separator, header=None, skiprows=start, encoding="utf-8-sig", **options)
    return with_decimal_points(_named(table, path).apply(unguarded), separator == ",", str(path))


def _evenness(rows: Sequence[list[str]]) -> tuple[int, int]:
    """How well a separator fits: how many rows have the width of a row of names, and that width."""
    widths = Counter(len(row) for row in rows)
    named = (row for row in rows[:HEADER_WITHIN] if len(row) > 1)
    return max(((widths[len(row)], len(row)) for row in named), default=(0, 1))


def _header_row(rows: Sequence[Sequence[str]], path: Path) -> int:
    """The first row that is about as full as any, which a title is not."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    require(any(counts), f"{path}: the table has no rows")
    return next(place for place, count in enumerate(counts) if count > 0.6 * max(counts))


def _named(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows that hold more than blanks and dashes, under the first row's names."""
    names = unguarded(table.iloc[0].astype("str")).fillna("").str.strip().tolist()
    table = table.iloc[1:]
    used = [bool(name) or (table.iloc[:, at].str.strip().str.len() > 0).any() for at, name in enumerate(names)]
    table = table.set_axis([name or f"column_{place}" for place, name in enumerate(names, 1)], axis=1)
    ruled = table.apply(lambda cells: cells.str.fullmatch(r"[-–—=\s]*") | cells.isna()).astype(bool).all(axis=1)
    table = table.loc[~ruled, used].reset_index(drop=True)
    for name in table.columns[table.columns.duplicated()]:
        raise InputError(f"{path}: two columns are named {name}")
    return table


def _read_sheet(path: Path, layer: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, engine="calamine", keep_default_na=False, na_values=[""]
    )
    filled = [name for name, sheet in sheets.items() if sheet.size]
    wide = [name for name in filled if sheets[name].count(axis=1).max() > 1]  # The others hold notes.
    sheet = sheets[_chosen(wide if wide and layer is None else filled, layer, path)].astype("str")
    start = _header_row(sheet.head(10 * HEADER_WITHIN).fillna("").to_numpy().tolist(), path)
    return with_decimal_points(_named(sheet.iloc[start:], path), True, str(path))


def _read_shapes(path: Path, layer: str | None) -> pd.DataFrame:
    import pyogrio

    source = str(path.absolute())
    driver = {".geojson": "GeoJSON:", ".json": "GeoJSON:"}.get(path.suffix.lower(), "")  # GDAL would try any driver.
    name = None if driver else _chosen(pyogrio.list_layers(source)[:, 0].tolist(), layer, path)
    with warnings.catch_warnings(record=True, action="always") as said:
        table = pyogrio.read_dataframe(driver + source, layer=name, on_invalid="fix", datetime_as_string=True)
    unknown = any("Unsupported geometry type" in str(warning.message) for warning in said)
    require(not unknown, f"{path}: a geometry has a type that GeoJSON lacks; check its spelling, such as Polygon")
    return table


def _read_parquet(path: Path, layer: str | None) -> pd.DataFrame:
    import geopandas
    from pyarrow import parquet

    table = (geopandas if b"geo" in (parquet.read_schema(path).metadata or {}) else pd).read_parquet(path)
    return table.reset_index(drop=not any(table.index.names))


def _chosen(names: list[str], layer: str | None, path: Path) -> str:
    require(names, f"{path}: the table has no rows")
    if layer is None and len(names) == 1:
        return names[0]
    require(layer in names, f"{path}: name one of its sheets or layers with `layer`: {', '.join(names)}")
    return str(layer)


READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_text),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _read_sheet),
    **dict.fromkeys((".geojson", ".json", ".gpkg", ".shp", ".zip"), _read_shapes),
    **dict.fromkeys((".parquet", ".geoparquet"), _read_parquet),
}
