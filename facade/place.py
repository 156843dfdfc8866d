"""From a file's coordinates to metres around a local origin, and back."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from muntin.files.errors import require

NEAR = 2000
"""Coordinates within this many metres of zero keep their origin. Float32 holds them to a quarter millimetre."""

FROM_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], float)
"""Rows of points with y up, times this, have z up."""

_NAMED = {"CRS84": 4979, "ETRS89_UTM32": 25832, "ETRS89_UTM33": 25833}


class Place(BaseModel):
    """local = (file - origin) × metres, with the first two axes then swapped if the file has north first."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    crs: str | None = None
    origin: tuple[float, float, float] = (0, 0, 0)
    metres: tuple[float, float, float] = (1, 1, 1)
    north_first: bool = False

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(((points - self.origin) * self.metres)[..., self._axes])

    def to_file(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points[..., self._axes] / self.metres + self.origin)

    @property
    def _axes(self) -> list[int]:
        return [1, 0, 2] if self.north_first else [0, 1, 2]

    @property
    def epsg(self) -> int | None:
        """The code of the system, or of a compound one's horizontal part."""
        found = re.search(r"EPSG(?:/[\d.]+/|:[\d.]*:|:|\.xml#)(\d{4,6})", self.crs or "", re.IGNORECASE)
        return (
            int(found[1]) if found else next((code for name, code in _NAMED.items() if name in (self.crs or "")), None)
        )

    @classmethod
    def around(cls, low: np.ndarray, high: np.ndarray, crs: str | None, path: Path, mirrored: bool = False) -> Place:
        """The place of points within these bounds. `mirrored` says that roofs face down if the first axis is east."""
        require(np.isfinite([low, high]).all(), f"{path}: it has no surfaces, or coordinates that are not numbers")
        place, centre, digits = cls(crs=crs), (low + high) / 2, 0
        if system := _system(place.epsg):
            units = [axis.unit_conversion_factor for axis in system.axis_info]
            north_first = system.axis_info[0].direction == "north"
            if system.is_geographic and np.abs(centre[:2]).max() <= 180:
                place.north_first = bool(abs(centre[1]) > 90 or (abs(centre[0]) <= 90 and north_first and mirrored))
                latitude, shape = math.radians(centre[0 if place.north_first else 1]), system.ellipsoid
                squash = (shape.semi_minor_metre / shape.semi_major_metre) ** 2
                bend = math.cos(latitude) ** 2 + squash * math.sin(latitude) ** 2
                degree = math.radians(shape.semi_major_metre) / math.sqrt(bend)
                east, north = degree * math.cos(latitude), degree * squash / bend
                place.metres, digits = ((north, east, 1) if place.north_first else (east, north, 1)), 5
            elif system.is_projected:  # Many files put east first, whatever their system says.
                place.metres, place.north_first = (units[0], units[0], units[-1]), bool(north_first and mirrored)
            require(not system.is_geocentric, f"{path}: geocentric coordinates have no up; reproject it first")
        size = (high - low) * place.metres
        require(size[:2].max() > size[2] / 50, f"{path}: its coordinates seem to be degrees, but no EPSG code says so")
        if digits or np.abs(np.array([low, high]) * place.metres).max() > NEAR:
            place.origin = (round(float(centre[0]), digits), round(float(centre[1]), digits), float(math.floor(low[2])))
        return place


def _system(code: int | None) -> Any:
    if code is None:
        return None
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_epsg(code)
    except CRSError:
        return None
