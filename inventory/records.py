"""Tables of records, in the inventory's vocabulary.

A *row* of any source has `source`, `id`, the keys and values that it knows, `geometry`, `place` and `problems`.
"""

import json
import logging
from collections.abc import Sequence

import pandas as pd
import shapely

from muntin.files.errors import InputError, require
from muntin.files.words import counted
from muntin.inventory.config import Source
from muntin.inventory.mapping import Mapping, find_column, listed, map_columns
from muntin.inventory.places import read_shapes
from muntin.inventory.services.client import Client
from muntin.inventory.services.portals import read_portal
from muntin.inventory.tables.cells import as_numbers, as_text, is_total
from muntin.inventory.tables.read import read_table
from muntin.inventory.values import read_values
from muntin.inventory.vocabulary import KEYS, VALUES

log = logging.getLogger(__name__)

STREET = ("street_number", "street_direction", "street", "street_suffix")
KEPT = "kept_"


def read_records(client: Client, sources: Sequence[Source], config_path: object) -> list[pd.DataFrame]:
    """Each source's rows. If any needs a decision, it stops with the lines to add for all of them."""
    found, lines = [], []
    for source in sources:
        where = str(source.path or source.name)
        table = read_table(source.path, source.layer) if source.path else read_portal(client, source)
        mapping = map_columns(table, source, where)
        shapes = read_shapes(table, mapping.columns, source.crs, where)
        if (totals := is_total(table) & shapely.is_missing(shapes)).any():
            log.info("%s: left out as totals: %s", where, counted(totals.sum(), "row"))
            table, shapes = table[~totals], shapes[~totals]
        if (
            "parcel" in mapping.columns
            and not source.shapes
            and shapely.area(shapes[~shapely.is_missing(shapes)]).any()
        ):
            mapping.ask("", "shapes: ?  # footprints or parcels")
        if mapping.questions:
            lines += [f"  # Under {source.path.name if source.path else source.name}:", *mapping.lines()]
        elif not lines:
            log.info("%s: %s\n%s", where, counted(len(table), "row"), mapping)
            found.append(_rows(table, source, mapping, where).assign(geometry=shapes))
            found[-1]["place"] = places_of(shapes, source.shapes == "parcels")
    if lines:
        raise InputError(
            "\n".join([f"{config_path}: some columns or units are not certain. Add, and complete:", *lines])
        )
    return found


def places_of(shapes: object, parcels: bool = False) -> list[str]:
    kinds = ("point", "", "parcel" if parcels else "footprint", "")
    return [kinds[dimensions] for dimensions in shapely.get_dimensions(shapes)]


def _rows(table: pd.DataFrame, source: Source, mapping: Mapping, where: str) -> pd.DataFrame:
    cells = {key: table[column] for key, column in mapping.columns.items()}
    for key, column in mapping.columns.items():
        if f"{column}_source" in table:  # What Muntin guessed before is no record.
            cells[key] = cells[key].mask(table[f"{column}_source"].isin(["imputed", "vision", "rule"]))
    cells |= {key: pd.Series(value, table.index) for key, value in source.every_row.items()}
    rows = pd.DataFrame({key: as_text(cells[key]) for key in KEYS if key in cells}, table.index)
    if "address" not in rows and "street" in rows:
        rows["address"] = _joined([rows[key] for key in STREET if key in rows])
    if "address" in rows and "unit" in rows:
        rows["address"] = rows["address"].mask(rows["unit"].notna(), rows["address"] + " #" + rows["unit"])
    usable = {"address", "parcel", "lon", "geometry", *["id"] * source.match_ids} & {*rows, *cells}
    require(
        usable,
        f"{where}: no coordinates, shapes or addresses among {listed(table)}; name them under `columns`",
    )
    require(
        {"id", "parcel"} & {*rows} or not source.match_ids, f"{where}: match_ids needs an id; name it under `columns`"
    )
    rows = rows.drop(columns=[*STREET, "unit"], errors="ignore")
    ids = rows.reindex(columns=["id", "parcel"]).astype("str")
    rows["id"] = ids["id"].fillna(ids["parcel"]).fillna("row" + pd.Series(rows.index + 1, rows.index).astype("str"))
    for key in (key for key in VALUES if key in cells):
        unit = (VALUES[key].units or {}).get(mapping.units.get(key, ""), 1.0)
        rows[key] = read_values(key, cells[key], unit, source.codes.get(key, {}))
        _report_unread(key, as_text(cells[key])[rows[key].isna()], source)
    for name in source.keep:
        rows[KEPT + name] = as_text(table[find_column(table, name, where)])
    return rows.assign(source=source.name, problems="")


def _joined(parts: list[pd.Series]) -> pd.Series:
    text = parts[0].fillna("").str.cat([part.fillna("") for part in parts[1:]], sep=" ") if parts[1:] else parts[0]
    return as_text(text.str.replace(r"\s+", " ", regex=True))


def _report_unread(key: str, text: pd.Series, source: Source) -> None:
    text = text[as_numbers(text).ne(0) & ~text.isin(list(source.codes.get(key, {})))]
    if len(counts := text.value_counts()):
        shown = ", ".join(f"{json.dumps(code[:60], ensure_ascii=False)}: ?" for code in counts.index[:8])
        more = f", and {len(counts) - 8} more" * (len(counts) > 8)
        log.warning(
            "  %s of %s count as unknown. To use them, add codes: {%s: {%s}}%s",
            counted(counts.sum(), "value"),
            key,
            key,
            shown,
            more,
        )
