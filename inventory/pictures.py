"""A street and an aerial picture of each building, from the first source that has one."""

import json
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from muntin.files.atomic import replacing
from muntin.files.cache import digest, files_state
from muntin.files.errors import InputError
from muntin.files.parallel import map_ahead
from muntin.files.pictures import read_picture
from muntin.inventory.config import Pictures
from muntin.inventory.photos import Photo, find_photos
from muntin.inventory.services.aerial import SatelliteImagery, TileImagery
from muntin.inventory.services.client import Client, Failed
from muntin.inventory.services.imagery import SIDE
from muntin.inventory.services.mapillary import MapillaryImagery
from muntin.inventory.services.street_view import StreetViewImagery
from muntin.inventory.sight import Shot, Sight

log = logging.getLogger(__name__)

SERVICES: dict[str, Any] = {
    "mapillary": MapillaryImagery,
    "street_view": StreetViewImagery,
    "tiles": TileImagery,
    "satellite": SatelliteImagery,
}
"""Of each kind the free one first, so that only what it lacks is paid for."""

COLUMNS = ["building", "kind", "source", "file", "date", "credit", "problem"]


def gather(client: Client, settings: Pictures, buildings: pd.DataFrame, sight: Sight, folder: Path) -> pd.DataFrame:
    """Write the pictures below `folder`. The table has a row for each, and for each kind that a building lacks."""
    ids, found = buildings["id"].tolist(), list[list[str]]()
    kinds = ["street"] * bool(settings.photos) + [SERVICES[name].kind for name in settings.named(*SERVICES)]
    unplaced = np.where(buildings["place"] == "", "it has no place", "its place is only on the street")
    why = np.where(sight.placed, "no photo faces it" * bool(settings.photos), unplaced).tolist()
    lacking = {
        kind: {row: text * (kind == "street" or not sight.placed[row]) for row, text in enumerate(why)}
        for kind in kinds
    }

    def keep(row: int, source: str, state: object, shoot: Callable[[], Shot]) -> list[str]:
        """A picture's file, date and credit. One that is on disk is not made again."""
        name = f"{source}/{re.sub(r'[^A-Za-z0-9-]', '_', ids[row])[:60]}-{digest(ids[row], state)[:8]}.jpg"
        if not ((about := client.replies.get(name)) and (folder / name).is_file()):
            shot = shoot()
            shot.picture.thumbnail((SIDE, SIDE))
            with replacing(folder / name) as scratch:
                shot.picture.save(scratch, quality=92)
            client.replies.put(name, about := json.dumps([shot.date, shot.credit]))
        return [name, *json.loads(about)]

    def note(row: int, kind: str, source: str, result: list[str] | Failed) -> None:
        if not isinstance(result, Failed):
            found.append([ids[row], kind, source, *result, ""])
            lacking[kind].pop(row, None)
        elif row in lacking[kind]:
            lacking[kind][row] = f"{lacking[kind][row]}, {result}".lstrip(", ")

    def own(photo: Photo) -> list[str] | Failed:
        credit = photo.credit or settings.credit
        try:
            return keep(
                photo.row,
                "photos",
                (files_state([photo.path.resolve()]), credit),
                lambda: Shot(read_picture(photo.path, SIDE), photo.date, credit),
            )
        except InputError:
            return Failed(f"{photo.path.name} cannot be read")

    if settings.photos:
        photos = list(find_photos(settings.photos, sight))
        for photo, result in zip(photos, map_ahead(own, photos, "Reading photos"), strict=True):
            note(photo.row, "street", "photos", result)
    for name in settings.named(*SERVICES):
        service = SERVICES[name](client, getattr(settings, name), sight)
        rows = [row for row in lacking[service.kind] if sight.placed[row]]
        chosen = service.endpoint.settings.model_dump(include={"url", "zoom", "since", "credit", "date"})

        def fetch(row: int, name: str = name, service: Any = service, chosen: object = chosen) -> list[str]:
            return keep(row, name, (chosen, buildings["geometry"].iloc[row].wkb), partial(service.shoot, row))

        service.prepare(rows)
        for row, result in zip(rows, service.endpoint.each(fetch, rows, name), strict=True):
            note(row, service.kind, name, result)
    for kind, left in lacking.items():
        reasons = "".join(f"; {count:,}: {reason}" for reason, count in pd.Series(left).value_counts().head(4).items())
        log.info("Buildings with %s pictures: %s of %s%s", kind, f"{len(ids) - len(left):,}", f"{len(ids):,}", reasons)
        found += [[ids[row], kind, "", "", "", "", reason] for row, reason in left.items()]
    return pd.DataFrame(found, columns=COLUMNS, dtype="str")
