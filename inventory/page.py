"""One page that shows an inventory. It loads nothing, and holds only the inventory's own attributes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from muntin.files.atomic import write_text
from muntin.files.pages import render_page
from muntin.inventory.hazus import CLASSES
from muntin.inventory.places import Plane
from muntin.inventory.vocabulary import VALUES

MOST_SHOWN, MOST_OUTLINES = 50_000, 20_000
SOURCES = ("record", "osm", "vision", "imputed", "rule")


def coverage(buildings: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For each attribute, how many buildings have it from each source, and how many do not."""
    counts = {name: buildings[f"{name}_source"].value_counts() for name in (*VALUES, *CLASSES) if name in buildings}
    return {
        name: {source: int(count[source]) for source in SOURCES if source in count}
        | {"unknown": len(buildings) - int(count.sum())}
        for name, count in counts.items()
    }


def write_page(path: Path, buildings: pd.DataFrame, plane: Plane, summary: dict[str, Any]) -> Path:
    placed = buildings.dropna(subset="lon")
    shown = placed.sample(MOST_SHOWN, random_state=0) if len(placed) > MOST_SHOWN else placed
    middles, outlines = plane.metres(shown[["lon", "lat"]].to_numpy()), []
    if len(shown) <= MOST_OUTLINES:
        shapes = shapely.simplify(plane.shapes(shown["geometry"].to_numpy(object)), 0.3)
        for shape, middle in zip(shapes, middles, strict=True):
            rings = shapely.get_rings(shapely.get_parts(shape))
            outlines.append([(shapely.get_coordinates(ring) - middle).round(1).ravel().tolist() for ring in rings])
    names = [name for name in ("screening", *summary["coverage"], "place") if name in shown]
    parts = [f"{name}_{part}" for name in names for part in ("source", "low", "high", "confidence")]
    cells = shown[[name for name in ("id", "address", "problems", *names, *parts) if name in shown]]
    data = {
        "x": middles[:, 0].round(1).tolist(),
        "y": middles[:, 1].round(1).tolist(),
        "outlines": outlines,
        "names": names,
        "units": {name: next(iter(about.units)).replace("2", "²") for name, about in VALUES.items() if about.units},
        "cells": {name: _packed(column) for name, column in cells.items()},
    }
    page = render_page(
        Path(__file__).with_suffix(".html"),
        data=data,
        summary=summary,
        shown=len(shown),
        placed=len(placed),
        sources=SOURCES,
    )
    write_text(path, page)
    return path


def _packed(column: pd.Series) -> dict[str, Any]:
    """Each distinct value once, and each building's place among them."""
    codes, levels = pd.factorize(column.replace("", np.nan), sort=True)
    return {"levels": levels.tolist(), "codes": codes.tolist()}
