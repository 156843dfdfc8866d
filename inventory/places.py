"""Where a table's rows are: finding coordinates and shapes, and measuring in metres."""

import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyproj
import shapely

from muntin.files.errors import InputError, require
from muntin.inventory.tables.cells import as_numbers, as_text, is_text
from muntin.inventory.vocabulary import squash

if TYPE_CHECKING:
    from geopandas import GeoSeries

log = logging.getLogger(__name__)

NAMES = {
    "lon": (
        "lon|long|lng|longitude|longitudedeg",
        r"\w*(longitude|lng)\w*|\w+lon",
        "x|pointx|xcoord|xcoordinate|easting",
    ),
    "lat": ("lat|latitude|latitudedeg", r"\w*latitude\w*|(?!flat|plat)\w+lat", "y|pointy|ycoord|ycoordinate|northing"),
    "geometry": (
        "footprint|geometry|geom|thegeom|wkt|shape|multipolygon",
        "point|location|georeference|geocodedcolumn",
    ),
}
"""For each, the names that may mean it, the surest first."""

STRAY = 2e-4  # Degrees: about 20 m.
SHAPE = r"(?i)(\{|(multi)?(point|polygon)\s*z?\s*\()"


def place_columns(table: pd.DataFrame, given: Mapping[str, str | None], where: str, hint: str) -> dict[str, str]:
    """Which of `lon`, `lat` and `geometry` the table has. `hint` shows how to choose, with {key} and {column}."""
    found = {key: column for key, column in given.items() if key in NAMES and column}
    if hasattr(table, "to_crs") and "geometry" not in given:
        found["geometry"] = table.geometry.name
    for key in (key for key in NAMES if key not in given and key not in found):
        for pattern in NAMES[key]:
            columns = [name for name in table if re.fullmatch(pattern, squash(name)) and _fits(key, table[name])]
            if len(columns) > 1:
                raise InputError(
                    f"{where}: {key} could be {' or '.join(columns)}; {hint.format(key=key, column=columns[0])}"
                )
            if columns:
                found[key] = columns[0]
                break
    return found if {"lon", "lat"} <= found.keys() else {key: found[key] for key in found.keys() & {"geometry"}}


def _fits(key: str, cells: pd.Series) -> bool:
    some = cells.dropna().head(200)
    return bool((as_text(some).str.match(SHAPE) if key == "geometry" else as_numbers(some).notna()).any())


def read_points(table: pd.DataFrame, columns: Mapping[str, str], crs: str | None, where: str) -> np.ndarray:
    """(rows, 2) longitudes and latitudes from the coordinate columns, or NaN."""
    if "lon" not in columns:
        return np.full((len(table), 2), np.nan)
    points = np.column_stack([as_numbers(table[columns[key]]) for key in ("lon", "lat")])
    points[(points == 0).all(1) | np.isnan(points).any(1)] = np.nan
    return _in_degrees(points, crs, where)


def read_shapes(table: pd.DataFrame, columns: Mapping[str, str], crs: str | None, where: str) -> np.ndarray:
    """Each row's polygon or point in degrees, or None. A shape is believed before the coordinate columns."""
    shapes, points_crs = np.full(len(table), None, object), crs
    if "geometry" in columns:
        cells: pd.Series | GeoSeries = table[columns["geometry"]]
        if cells.dtype.name == "geometry":
            shapes, crs = cells.to_numpy(), crs or cells.crs
            in_degrees = "lon" in columns and not as_numbers(table[columns["lon"]]).abs().max() > 180
            points_crs = None if in_degrees else crs
        elif is_text(cells):
            text = as_text(cells)
            for rows, parse in (
                (text.str.startswith("{"), shapely.from_geojson),
                (text.str.match(r"\w"), shapely.from_wkt),
            ):
                shapes[rows] = parse(text[rows].to_numpy(object), on_invalid="ignore")
        shapes = shapely.transform(shapes, lambda points: _in_degrees(points, crs, where))
        shapes[~np.isfinite(shapely.length(shapes)) | ~np.isfinite(shapely.bounds(shapes)).all(1)] = None
        shapes = sound(shapes)
    lacking = shapely.is_missing(shapes)
    if (doubtful := lacking | pd.Series(shapely.to_wkb(shapes)).duplicated(keep=False).to_numpy()).any():
        points = read_points(table[doubtful], columns, points_crs, where)
        spots = np.where(np.isnan(points[:, 0]), np.array(None), shapely.points(points))
        # Tables give a row with no outline of its own the nearest one, which its point then lies well outside.
        stray = shapely.distance(shapes[doubtful], spots) > STRAY
        shapes[doubtful] = np.where(lacking[doubtful] | stray, spots, shapes[doubtful])
    return shapes


def sound(shapes: np.ndarray) -> np.ndarray:
    """Valid polygons and points. A line, or a polygon with no area, becomes its middle."""
    shapes = shapes.copy()
    broken = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    mended = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    shapes[broken] = np.where(shapely.is_empty(mended), shapely.centroid(shapes[broken]), mended)
    others = ~np.isin(shapely.get_type_id(shapes), (-1, 0, 3, 6))
    shapes[others] = shapely.centroid(shapes[others])
    shapes[shapely.is_empty(shapes) | shapely.equals_exact(shapes, shapely.Point(0, 0))] = None
    return shapes


def middles(shapes: np.ndarray) -> np.ndarray:
    """(n, 2): a point inside each shape, its centroid where that is inside, or NaN."""
    points = shapely.centroid(shapes)
    outside = ~shapely.intersects(shapes, points)
    points[outside] = shapely.point_on_surface(shapes[outside])
    return np.column_stack([shapely.get_x(points), shapely.get_y(points)])


def _in_degrees(points: np.ndarray, crs: object, where: str) -> np.ndarray:
    if crs:
        try:
            move = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
        except pyproj.exceptions.ProjError:
            raise InputError(f"{where}: {crs} is no coordinate system that is known; write it like EPSG:2263") from None
        points = np.column_stack(move.transform(*points.T))
    known = max(1, int((~np.isnan(points[:, 0])).sum()))

    def settled(lon: np.ndarray, lat: np.ndarray) -> float:  # Towns lie between 60° south and 84° north.
        return float(((np.abs(lon) <= 180) & (lat > -60) & (lat < 84)).sum() / known)

    if settled(*points.T) < 0.5 < settled(*points.T[::-1]):
        log.info("%s: longitude and latitude are swapped, and are read the other way round", where)
        points = points[:, ::-1]
    wild = (np.abs(points) > (180, 90)).any(1)
    require(
        wild.sum() <= known / 2, f"{where}: the coordinates are not degrees; give their system as `crs`, like EPSG:2263"
    )
    return np.where(wild[:, None], np.nan, points)


class Plane:
    """Metres east and north of a town's middle."""

    def __init__(self, points: np.ndarray) -> None:
        known = points[~np.isnan(points[:, 0])]
        lon, lat = np.quantile(known, 0.5, 0, method="nearest") if len(known) else (0, 0)
        self._project = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")

    def metres(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack(self._project(*points.T))

    def shapes(self, shapes: np.ndarray) -> np.ndarray:
        return np.asarray(shapely.transform(shapes, self.metres))
