"""A data frame as CSV, GeoParquet, GeoPackage or GeoJSON."""

from pathlib import Path

import pandas as pd

from muntin.files.atomic import replacing
from muntin.files.errors import MuntinError, require
from muntin.inventory.tables.cells import guarded, is_text

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
SUFFIXES = (".csv", ".parquet", *DRIVERS)


def check_suffix(path: Path) -> None:
    require(path.suffix.lower() in SUFFIXES, f"{path}: the name must end in one of {', '.join(SUFFIXES)}")


def write_table(table: pd.DataFrame, path: Path) -> Path:
    """Write atomically, in the format of the suffix. In CSV, shapes become WKT in degrees, and no text is a formula."""
    suffix = path.suffix.lower()
    with replacing(path) as scratch:
        if suffix == ".csv":
            if hasattr(table, "to_wkt"):  # CSV cannot name a coordinate system.
                table = (table.to_crs(4326) if table.crs else table).to_wkt(rounding_precision=-1)
            safe = table.assign(
                **{name: guarded(cells.astype("str")) for name, cells in table.items() if is_text(cells)}
            )
            safe.to_csv(scratch, index=False, header=guarded(table.columns.to_series()).tolist(), lineterminator="\n")
        elif suffix == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            _write_shapes(table, scratch, path)
    return path


def _write_shapes(table: pd.DataFrame, scratch: Path, path: Path) -> None:
    import pyogrio

    driver = DRIVERS[path.suffix.lower()]
    if driver == "GeoJSON":
        table, options = table.to_crs(4326), {"COORDINATE_PRECISION": "9"}
    else:  # A column of the user's named fid would be taken for the format's own row number.
        options = {"FID": "fid_" if "fid" in table.columns.str.lower() else "fid"}
    try:
        pyogrio.write_dataframe(table, scratch, path.stem, driver, promote_to_multi=False, layer_options=options)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise MuntinError(f"{path}: cannot be written ({error})") from None
