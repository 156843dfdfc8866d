"""Mapillary: search the streets box by box, and cut each building's view from the best picture that faces it."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from muntin.inventory.config import Mapillary
from muntin.inventory.osm import Box, tiles
from muntin.inventory.services.client import Again, Client, Endpoint, Expired, Failed, Reply
from muntin.inventory.services.imagery import SIDE, Imagery
from muntin.inventory.sight import FURTHEST, Aim, Shot, Sight, turn

BOX, LIMIT, SPLITS, TRIES = 0.004, 2000, 5, 3
FIELDS = (
    "id,geometry,computed_geometry,compass_angle,computed_compass_angle,camera_type,camera_parameters,captured_at,"
    "creator,is_pano"
)


class View(NamedTuple):
    """One of Mapillary's pictures. `focal` is a share of its longer side, and 0 for a panorama."""

    id: str
    lon: float
    lat: float
    heading: float
    focal: float
    date: str
    creator: str


class MapillaryImagery(Imagery):
    def __init__(self, client: Client, settings: Mapillary, sight: Sight) -> None:
        self.endpoint = Endpoint(client, "mapillary", settings, "Authorization: OAuth {}")
        self.files = Endpoint(client, "mapillary", settings, "none")  # Another host, which must not get the token.
        self.settings, self.sight = settings, sight

    def prepare(self, rows: Sequence[int]) -> None:
        cells = {row: self._cells(row) for row in rows}
        wanted = sorted({cell for own in cells.values() for cell in own})
        boxes = [(i * BOX, j * BOX, (i + 1) * BOX, (j + 1) * BOX) for i, j in wanted]
        found = dict(zip(wanted, self.endpoint.each(self._search, boxes, "Searching Mapillary"), strict=True))
        self.failures = {row: found[cell] for row in rows for cell in cells[row] if isinstance(found[cell], Failed)}
        self.views = sorted({view for views in found.values() if isinstance(views, list) for view in views})
        self.cameras = self.sight.plane.metres(np.array([view[1:3] for view in self.views]).reshape(-1, 2))
        self.tree = KDTree(self.cameras)

    def shoot(self, row: int) -> Shot:
        failure = self.failures.get(row) or Failed("mapillary has no picture that faces it")
        assert isinstance(failure, Failed)
        for view, aim in [] if row in self.failures else self._best(row):
            try:
                return Shot(
                    cut(self._download(view.id), view, aim),
                    view.date,
                    f"{view.creator}, Mapillary, CC BY-SA".lstrip(", "),
                )
            except Failed as error:
                failure = error
        raise Failed(str(failure))

    def _cells(self, row: int) -> list[tuple[int, int]]:
        lon, lat = self.sight.points[row]
        up = (FURTHEST + self.sight.reach(row)) / 111_000
        spans = ((lon, up / math.cos(math.radians(lat))), (lat, up))
        across, along = (range(math.floor((at - by) / BOX), math.floor((at + by) / BOX) + 1) for at, by in spans)
        return [(i, j) for i in across for j in along]

    def _content(self, reply: Reply) -> Any:
        content = reply.json()
        if error := content.get("error"):
            if error.get("code") == 190:
                raise self.endpoint.refused(str(error.get("message")))
            raise Again(f"error {error.get('code')}")
        return content

    def _search(self, box: Box, splits: int = SPLITS) -> list[View]:
        """A full reply was cut off without a word, and a dense box can fail, so both are split."""
        query = {"bbox": ",".join(f"{edge:.7f}" for edge in box), "fields": FIELDS, "limit": LIMIT}
        query["start_captured_at"] = f"{self.settings.since}-01-01T00:00:00Z"
        mark = f"split {self.settings.url} {query}"
        if not self.endpoint.client.replies.get(mark):
            try:
                found = self.endpoint.ask(
                    f"{self.settings.url}/images", lambda reply: list(map(_view, self._content(reply)["data"])), query
                )
                if len(found) < LIMIT or not splits:
                    return list(filter(None, found))
            except Failed as failure:
                if "HTTP 500" not in str(failure) or splits < SPLITS - 1:
                    raise
        views = [view for part in tiles(box, 2, 2) for view in self._search(part, splits - 1)]
        self.endpoint.client.replies.put(mark, 1)
        return views

    def _best(self, row: int) -> list[tuple[View, Aim]]:
        """Near, recent and head-on pictures first. Only the best are checked for what stands in the way."""
        ranked, middle, reach = [], self.sight.middles[row], self.sight.reach(row)
        for place in self.tree.query_ball_point(middle, FURTHEST + reach):
            view, camera = self.views[place], self.cameras[place]
            off = abs(turn(view.heading, self.sight.bearing(camera, row))) if view.focal else 0
            if not view.focal or off <= math.degrees(math.atan(0.4 / view.focal)):
                distance = math.dist(camera, middle)
                ranked.append((abs(distance - 2 * reach) + off / 4 - 2 * int(view.date[:4] or 2000), place))
        found: list[tuple[View, Aim]] = []
        for _, place in sorted(ranked)[:60]:
            if len(found) < TRIES and (aim := self.sight.aim(self.cameras[place], row)):
                found.append((self.views[place], aim))
        return found

    def _download(self, id: str) -> Image.Image:
        """A picture's address expires, so it is asked for just before, and again if it has gone stale."""

        def address(reply: Reply) -> str:
            if not (url := self._content(reply).get("thumb_2048_url")):
                raise Failed("mapillary has no file of its picture")
            return str(url)

        name = f"{self.settings.url} picture {id}"
        with self.endpoint.client.lock(name):
            for _ in range(2):
                if picture := self.files.kept(name, self.read):
                    return picture
                url = self.endpoint.ask(f"{self.settings.url}/{id}", address, {"fields": "thumb_2048_url"}, keep=None)
                try:
                    return self.files.ask(url, self.read, keep=name)
                except Expired:
                    continue
        raise Failed("mapillary's address of its picture has expired")


def _view(item: dict[str, Any]) -> View | None:
    place = item.get("computed_geometry") or item.get("geometry")
    heading = item.get("computed_compass_angle", item.get("compass_angle"))
    if not place or heading is None or heading < 0 or not str(item["id"]).isalnum():
        return None
    round_view = item.get("is_pano") or item.get("camera_type") in ("spherical", "equirectangular")
    focal = 0.0 if round_view else float((item.get("camera_parameters") or [0])[0]) or 0.85
    taken = item.get("captured_at")
    date = str(datetime.date(1970, 1, 1) + datetime.timedelta(milliseconds=taken)) if taken else ""
    lon, lat = map(float, place["coordinates"][:2])
    return View(
        str(item["id"]), lon, lat, float(heading), focal, date, str((item.get("creator") or {}).get("username", ""))
    )


def cut(picture: Image.Image, view: View, aim: Aim) -> Image.Image:
    """The part of a picture that shows the building. Of a panorama, it is what a plain camera would have seen."""
    off, half = math.radians(turn(view.heading, aim.heading)), math.radians(aim.fov) / 2
    if view.focal:
        edges = (
            np.tan(np.clip([off - half, off + half], -1.4, 1.4)) * view.focal * max(picture.size) + picture.width / 2
        )
        left, right = edges.clip(0, picture.width)
        if right - left < picture.width / 8:
            raise Failed("mapillary has no picture that faces it")
        return picture.crop((left, 0, right, picture.height))
    right, down = np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32) * math.tan(half)] * 2)
    cos, sin = math.cos(math.radians(aim.pitch)), math.sin(math.radians(aim.pitch))
    ahead, up = cos + down * sin, sin - down * cos
    x = (0.5 + (off + np.arctan2(right, ahead)) / (2 * math.pi)) * picture.width - 0.5
    y = (0.5 - np.arctan2(up, np.hypot(right, ahead)) / math.pi) * picture.height - 0.5
    return Image.fromarray(cv2.remap(np.asarray(picture), x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP))
