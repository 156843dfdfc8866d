"""Roofs, from XYZ tiles or Google's satellite pictures."""

import math

from PIL import Image

from muntin.inventory.config import Satellite, Tiles
from muntin.inventory.services.client import Client, Endpoint, Failed
from muntin.inventory.services.imagery import SIDE, Imagery, is_blank
from muntin.inventory.sight import Shot, Sight

EQUATOR, TILE = 40_075_016.686, 256


def _fitting(zoom: int, reach: float, lat: float, most: int) -> tuple[int, float]:
    """The closest zoom, up to this one, at which a square of `reach` metres each way fits; and that reach in pixels."""
    pixels = reach / (EQUATOR * math.cos(math.radians(lat))) * TILE * 2**zoom
    out = max(0, math.ceil(math.log2(2 * pixels / most)))
    return zoom - out, pixels / 2**out


class TileImagery(Imagery):
    kind = "aerial"

    def __init__(self, client: Client, settings: Tiles, sight: Sight) -> None:
        self.endpoint, self.settings, self.sight = Endpoint(client, "tiles", settings, "{key}"), settings, sight

    def shoot(self, row: int) -> Shot:
        lon, lat = self.sight.points[row]
        zoom, reach = _fitting(self.settings.zoom, self.sight.reach(row), lat, SIDE)
        x, y = (lon + 180) / 360 * 2**zoom, (1 - math.asinh(math.tan(math.radians(lat))) / math.pi) / 2 * 2**zoom
        columns, lines = (range(math.floor(at - reach / TILE), math.floor(at + reach / TILE) + 1) for at in (x, y))
        tiles = {(i, j): self._tile(zoom, i % 2**zoom, j) for i in columns for j in lines}
        size = tiles[columns[0], lines[0]].width
        whole = Image.new("RGB", (size * len(columns), size * len(lines)))
        for (i, j), tile in tiles.items():
            whole.paste(tile.resize((size, size)), (size * (i - columns[0]), size * (j - lines[0])))
        x, y, reach = (x - columns[0]) * size, (y - lines[0]) * size, reach * size / TILE
        return Shot(whole.crop((x - reach, y - reach, x + reach, y + reach)), self.settings.date, self.settings.credit)

    def _tile(self, zoom: int, x: int, y: int) -> Image.Image:
        url = self.settings.url
        for name, value in {"z": zoom, "x": x, "y": y, "-y": 2**zoom - 1 - y}.items():
            url = url.replace(f"{{{name}}}", str(value))
        return self.endpoint.ask(url, self.read)


class SatelliteImagery(Imagery):
    kind = "aerial"

    def __init__(self, client: Client, settings: Satellite, sight: Sight) -> None:
        self.endpoint, self.settings, self.sight = Endpoint(client, "satellite", settings, "?key"), settings, sight

    def shoot(self, row: int) -> Shot:
        lon, lat = self.sight.points[row]
        zoom, reach = _fitting(self.settings.zoom, self.sight.reach(row), lat, SIDE - 60)  # Clear of the credit line.
        query = {"center": f"{lat:.7f},{lon:.7f}", "zoom": zoom, "size": f"{SIDE}x{SIDE}", "maptype": "satellite"}
        whole = self.endpoint.ask(f"{self.settings.url}/staticmap", self.read, query | {"format": "jpg"})
        x, y = whole.width / 2, whole.height / 2
        roof = whole.crop((x - reach, y - reach, x + reach, y + reach))
        if is_blank(roof):
            raise Failed("satellite has no picture here")
        return Shot(roof, "", "© Google")
