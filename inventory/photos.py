"""The user's own geotagged photos."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from muntin.files.errors import require
from muntin.files.pictures import find_files
from muntin.inventory.sight import Sight

log = logging.getLogger(__name__)


class Photo(NamedTuple):
    path: Path
    row: int
    date: str
    credit: str


def find_photos(folder: Path, sight: Sight) -> Iterator[Photo]:
    """Each photo with the building that it faces or, with no compass heading, that is clearly the nearest."""
    paths, unused = find_files(folder), dict[Path, str]()
    require(paths, f"{folder}: no pictures here")
    for path in paths:
        try:
            with Image.open(path) as picture:
                tags = picture.getexif()
                gps, taken = tags.get_ifd(IFD.GPSInfo), tags.get_ifd(IFD.Exif).get(Base.DateTimeOriginal)
            lon, lat = _degrees(gps, GPS.GPSLongitude, "W"), _degrees(gps, GPS.GPSLatitude, "S")
            camera, heading = sight.camera(lon, lat), float(gps.get(GPS.GPSImgDirection, math.nan))
        except KeyError, TypeError, ValueError:
            unused[path] = "with no GPS position"
        except OSError, SyntaxError, Image.DecompressionBombError:
            unused[path] = "unreadable"
        else:
            row = sight.beside(camera) if math.isnan(heading) else sight.facing(camera, heading)
            date = re.match(r"(?!0000)\d{4}:\d\d:\d\d", str(taken or tags.get(Base.DateTime)))
            credit = str(tags.get(Base.Copyright) or tags.get(Base.Artist) or "").strip("\0 ")
            if row is None:
                unused[path] = (
                    "between buildings, with no compass heading" if math.isnan(heading) else "facing no building"
                )
            else:
                yield Photo(path, row, date[0].replace(":", "-") if date else "", credit)
    for reason, count in Counter(unused.values()).items():
        log.warning(
            "Photos left out, %s: %d, such as %s",
            reason,
            count,
            next(path for path in unused if unused[path] == reason),
        )


def _degrees(gps: dict[int, Any], tag: int, negative: str) -> float:
    """The tag before each angle names its side of the globe."""
    angle = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
    if not 0 < angle <= (180 if negative == "W" else 90):
        raise ValueError
    return -angle if str(gps[tag - 1]).upper().startswith(negative) else angle
