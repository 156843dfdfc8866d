"""The chance of a soft story across a town, kriged from the buildings whose pictures were assessed."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import rasterio
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from muntin.files.atomic import replacing
from muntin.inventory.surf.kriging import KRIGED, Variogram

REACH, CELL, MOST_CELLS = 75.0, 10.0, 2000


def draw_heat_map(screening: pd.DataFrame, title: str, stem: Path) -> list[Path]:
    """Write a GeoTIFF in the town's UTM zone, and a PNG. Beyond `REACH` metres of any evidence, both are blank."""
    assessed = screening.dropna(subset=["probability", "lon"])
    if len(assessed) < 5:
        return []
    lon, lat = assessed[["lon", "lat"]].median()
    crs = f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}"
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    places, chances = np.column_stack(project(assessed["lon"], assessed["lat"])), assessed["probability"].to_numpy()
    (west, south), (east, north) = places.min(0) - REACH, places.max(0) + REACH
    cell = max(CELL, math.ceil(max(east - west, north - south) / MOST_CELLS))
    xs, ys = np.arange(west + cell / 2, east, cell), np.arange(north - cell / 2, south, -cell)
    grid = _kriged(places, chances, np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2), max(REACH, cell)).reshape(
        len(ys), -1
    )

    paths = [stem.with_suffix(".png"), stem.with_suffix(".tif")]
    layout = {
        "width": len(xs),
        "height": len(ys),
        "count": 1,
        "dtype": "float32",
        "nodata": np.nan,
        "compress": "deflate",
    }
    corner = rasterio.Affine(cell, 0, west, 0, -cell, north)
    with (
        replacing(paths[1]) as scratch,
        rasterio.open(scratch, "w", "GTiff", crs=crs, transform=corner, **layout) as file,
    ):
        file.write(grid, 1)
    figure = Figure((9, float(np.clip(7.5 * len(ys) / len(xs), 3, 9)) + 1), layout="compressed")
    axes = figure.subplots()
    shown = axes.imshow(
        grid, "YlOrRd", vmin=0, vmax=1, extent=(0, len(xs) * cell, north - south - len(ys) * cell, north - south)
    )
    size = float(np.clip(8000 / len(screening), 0.1, 12))
    for status, style in (
        ("inspect", {"color": "black"}),
        ("not_assessed", {"color": "0.5", "marker": "x", "linewidths": 0.6}),
    ):
        some = screening[screening["status"] == status].dropna(subset="lon")
        x, y = project(some["lon"].to_numpy(), some["lat"].to_numpy())
        axes.scatter(x - west, y - south, size, label=status.replace("_", " "), **style)
    axes.set(xlabel="metres east", ylabel="metres north", xlim=(0, east - west), ylim=(0, north - south))
    axes.set_title(
        f"{title}\nSoft stories; blank where no picture within {max(REACH, cell):.0f} m was assessed", parse_math=False
    )
    figure.colorbar(shown, label="the model's probability", shrink=0.8)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with replacing(paths[0]) as scratch:
        figure.savefig(scratch, dpi=130, bbox_inches="tight")
    return paths


def _kriged(places: np.ndarray, values: np.ndarray, cells: np.ndarray, reach: float) -> np.ndarray:
    variogram = Variogram.fit(places, np.arange(len(places)), values[:, None], np.random.default_rng(0))
    tree, grid = KDTree(places), np.full(len(cells), np.nan, np.float32)
    near = np.flatnonzero(np.isfinite(tree.query(cells, distance_upper_bound=reach, workers=-1)[0]))
    for some in np.array_split(near, len(near) // 4096 + 1):
        donors = tree.query(cells[some], min(KRIGED, len(places)))[1]
        grid[some] = (variogram.weights(places[donors] - cells[some, None])[0] * values[donors]).sum(1).clip(0, 1)
    return grid
