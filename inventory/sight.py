"""Which building a camera sees, and how to look at it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from PIL import Image

from muntin.inventory.places import Plane

NEAREST, FURTHEST, HALF_WIDTH, STOREY = 2.0, 60.0, 6.0, 3.2


@dataclass
class Shot:
    """A picture of one building. Its `date` is as much of YYYY-MM-DD as is known."""

    picture: Image.Image
    date: str
    credit: str


class Aim(NamedTuple):
    """Degrees clockwise from north, degrees across, and degrees up."""

    heading: float
    fov: float
    pitch: float


def turn(heading: float, to: float) -> float:
    """The degrees from one heading to another, from -180 to 180."""
    return (to - heading + 180) % 360 - 180


class Sight:
    """The buildings by row. One that is only a point is taken for a small round house."""

    def __init__(self, buildings: pd.DataFrame, plane: Plane) -> None:
        self.plane, self.points = plane, buildings[["lon", "lat"]].to_numpy()
        outlined = (buildings["place"] == "footprint").to_numpy()
        flat = plane.shapes(buildings["geometry"].to_numpy(object, na_value=None))
        flat[~outlined] = shapely.buffer(flat[~outlined], HALF_WIDTH, quad_segs=4)
        self.shapes = flat
        self.middles = plane.metres(self.points)
        self.storeys = buildings.get("stories", pd.Series(2, buildings.index)).fillna(2).to_numpy()
        # A point on the street is not on its house, and a picture of the wrong house is worse than none.
        self.placed = buildings["place"].isin(["footprint", "parcel", "point", "rooftop"]).to_numpy()
        self.tree = shapely.STRtree(np.where(self.placed, self.shapes, np.array(None)))

    def camera(self, lon: float, lat: float) -> np.ndarray:
        return np.asarray(self.plane.metres(np.array([[lon, lat]]))[0])

    def bearing(self, camera: np.ndarray, row: int) -> float:
        return math.degrees(math.atan2(*(self.middles[row] - camera))) % 360

    def facing(self, camera: np.ndarray, heading: float) -> int | None:
        """The first building straight ahead."""
        ahead = np.array([math.sin(math.radians(heading)), math.cos(math.radians(heading))])
        return self._first_hit(camera, camera + FURTHEST * ahead)

    def beside(self, camera: np.ndarray) -> int | None:
        """The building that is clearly the nearest."""
        rows = self.tree.query(shapely.Point(camera), "dwithin", FURTHEST)
        apart = shapely.distance(self.shapes[rows], shapely.Point(camera))
        nearest, next_nearest = np.sort(np.r_[apart, np.inf, np.inf])[:2]
        return int(rows[apart.argmin()]) if nearest <= 30 and next_nearest >= 2 * nearest + 3 else None

    def aim(self, camera: np.ndarray, row: int) -> Aim | None:
        """How to fill a picture with a building, or None if it is too far away or another stands in front."""
        distance = float(shapely.distance(self.shapes[row], shapely.Point(camera)))
        if not NEAREST <= distance <= FURTHEST:
            return None
        first = self._first_hit(camera, self.middles[row])
        if first is not None and not np.array_equal(self.middles[first], self.middles[row]):
            return None
        bearing = self.bearing(camera, row)
        corners = turn(bearing, np.degrees(np.arctan2(*(shapely.get_coordinates(self.shapes[row]) - camera).T)))
        top = math.degrees(math.atan2(self.storeys[row] * STOREY, distance))
        fov = float(np.clip(max(1.2 * np.ptp(corners), top + 15), 35, 100))
        heading = (bearing + (np.min(corners) + np.max(corners)) / 2) % 360
        return Aim(round(heading, 1), round(fov), round(min(top / 2, fov / 2 - 15)))

    def _first_hit(self, start: np.ndarray, end: np.ndarray) -> int | None:
        ray = shapely.LineString([start, end])
        rows = self.tree.query(ray, "intersects")
        entries = shapely.distance(shapely.intersection(self.shapes[rows], ray), shapely.Point(start))
        return int(rows[entries.argmin()]) if len(rows) else None

    def reach(self, row: int) -> float:
        """Half the side, in metres, of a square about the building's middle that shows its roof."""
        return 1.15 * float(np.abs(shapely.get_coordinates(self.shapes[row]) - self.middles[row]).max()) + 3
