"""A street of eight houses, and a loopback server that plays every service for it, with their faults."""

import csv
import io
import json
import math
import re
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
import shapely
import yaml
from PIL import Image, ImageDraw

from muntin.inventory.services.client import signature

KEY, SECRET = "MLY|k3y-s3cret", "a2V5"
LON, LAT = -122.002, 37.002
EAST, NORTH = 111_195 * math.cos(math.radians(LAT)), 111_000


class Street:
    """Main Street runs east along y = 0. Houses 1, 3, 5 and 7 stand north of it, and 2, 4, 6 and 8 south."""

    numbers = range(1, 9)

    @staticmethod
    def degrees(x, y):
        return LON + x / EAST, LAT + y / NORTH

    @staticmethod
    def middle(number):
        return 40.0 * ((number - 1) // 2), 20.0 if number % 2 else -20.0

    def outline(self, number, shift=0):
        x, y = self.middle(number)
        return shapely.box(*self.degrees(x - 5 + shift, y - 5), *self.degrees(x + 5 + shift, y + 5))

    def kerb(self, number):
        x, y = self.middle(number)
        return self.degrees(x, y / 3)

    @staticmethod
    def colour(number):
        return 30 * number, 250 - 30 * number, 40

    def shown(self, path):
        """The house whose colour is in a picture's middle."""
        picture = Image.open(path)
        middle = picture.getpixel((picture.width // 2, picture.height // 2))
        return next((n for n in self.numbers if np.abs(np.subtract(middle, self.colour(n))).max() < 12), None)

    def footprints(self, path="footprints.csv"):
        rows = {"id": self.numbers, "wkt": [self.outline(number).wkt for number in self.numbers]}
        pd.DataFrame(rows).to_csv(path, index=False)
        return path

    def from_above(self, lons, lats):
        pixels = np.random.default_rng(0).integers(90, 130, (len(lats), len(lons), 3), np.uint8)
        for number in self.numbers:
            west, south, east, north = self.outline(number).bounds
            pixels[np.ix_((lats > south) & (lats < north), (lons > west) & (lons < east))] = self.colour(number)
        return Image.fromarray(pixels)

    def from_road(self, x, headings, height):
        """A column of pixels for each heading."""
        pixels = np.random.default_rng(0).integers(90, 130, (height, len(headings), 3), np.uint8)
        for number in sorted(self.numbers, key=lambda number: -math.dist(self.middle(number), (x, 0))):
            east, north = np.subtract(self.middle(number), (x, 0))
            off = (headings - math.degrees(math.atan2(east, north)) + 180) % 360 - 180
            pixels[height // 4 :, np.abs(off) < math.degrees(math.atan2(5, math.hypot(east, north)))] = self.colour(
                number
            )
        return Image.fromarray(pixels)


class Services(Street):
    """`faults[route]` lists what the next requests to a route get in place of their answer."""

    def __init__(self):
        self.faults, self.asked, self.headers, self.delay = defaultdict(list), [], {}, 0
        self.lock, self.files = threading.Lock(), 0

    def count(self, route):
        return sum(asked == route for asked, _ in self.asked)

    def answer(self, request):
        url, body = urlsplit(request.path), request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        query = dict(parse_qsl(url.query))
        route = {"/streetview/metadata": "metadata"}.get(url.path, url.path.split("/")[1])
        with self.lock:
            self.asked.append((route, request.path + re.sub(r"--\w{32}", "", body)))
            self.headers[route] = dict(request.headers)
            fault = self.faults[route].pop(0) if self.faults[route] else None
        time.sleep(self.delay + (fault == "slow"))
        if request.headers["User-Agent"].startswith("python"):
            return 406, b""
        if isinstance(fault, int):
            return fault, b"<html>Trouble</html>"
        if fault == "html" or isinstance(fault, dict):
            return 200, fault if isinstance(fault, dict) else b"<html>Down for maintenance</html>"
        if route in ("geocode", "metadata", "streetview", "staticmap"):
            if "signature" in query and query["signature"] != signature(
                request.path.split("&signature=")[0].encode(), SECRET
            ):
                return 403, b"Unable to authenticate the request"
            if query.get("key") != KEY:
                denied = {
                    "status": "REQUEST_DENIED",
                    "error_message": f"The key {query.get('key')} is invalid",
                    "results": [],
                }
                return (200, denied) if route in ("geocode", "metadata") else (403, b"The key is invalid")
        if route == "graph" and request.headers["Authorization"] != f"OAuth {KEY}":
            return 400, {"error": {"message": "Invalid OAuth access token", "code": 190}}
        content = getattr(self, route)(url.path, query, body)
        if isinstance(content, Image.Image):
            if fault in ("grey", "blank"):
                content = Image.new("RGB", content.size, (228, 227, 223))
                ImageDraw.Draw(content).text(
                    (20, content.height / 2), "Sorry, no imagery here." * (fault == "grey"), "black"
                )
            content.save(file := io.BytesIO(), "JPEG", quality=95)
            content = file.getvalue()[: 900 if fault == "truncated" else None]
        return content if isinstance(content, tuple) else (200, content)

    def _house(self, address):
        found = re.match(r"(?i)([1-8]) main st", address)
        return found and int(found[1])

    def locations(self, path, query, body):
        rows = []
        for id, *address in csv.reader(re.findall(r"(?m)^\d+,.*", body)):
            if number := self._house(address[0]):
                kind = "Exact" if address[0].lower().endswith("st") else "Non_Exact"
                rows.append(
                    [
                        id,
                        ", ".join(address),
                        "Match",
                        kind,
                        address[0].upper(),
                        "{},{}".format(*self.kerb(number)),
                        "1",
                        "L",
                    ]
                )
            else:
                rows.append([id, ", ".join(address), "Tie" if "Oak" in address[0] else "No_Match"])
        csv.writer(file := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows[::-1])
        return file.getvalue().encode()

    def geocode(self, path, query, body):
        if "Oak" in query["address"]:
            return {"status": "ZERO_RESULTS", "results": []}
        number = self._house(query["address"])
        lon, lat = self.degrees(*self.middle(number or 3))
        place = {"location": {"lat": lat, "lng": lon}, "location_type": "ROOFTOP" if number else "APPROXIMATE"}
        return {"status": "OK", "results": [{"geometry": place}]}

    def search(self, path, query, body):
        number = self._house(query["q"])
        lon, lat = self.degrees(*self.middle(number or 3))
        found = {
            "lat": str(lat),
            "lon": str(lon),
            "place_rank": 30 if number else 16,
            "category": "building",
            "osm_type": "way",
        }
        return [found] * ("Oak" not in query["q"])

    def metadata(self, path, query, body):
        lon = float(query["location"].split(",")[1])
        x = round((lon - LON) * EAST) + 6
        if x > 100:
            return {"status": "ZERO_RESULTS"}
        place = dict(zip(("lng", "lat"), self.degrees(x, 0), strict=True))
        return {"status": "OK", "pano_id": str(x), "date": "2014-04", "copyright": "© Google", "location": place}

    def streetview(self, path, query, body):
        side, half = min(int(query["size"].split("x")[0]), 640), float(query["fov"]) / 2
        return self.from_road(float(query["pano"]), float(query["heading"]) + np.linspace(-half, half, side), side)

    def _map(self, zoom, left, top, side):
        x, y = ((start + (np.arange(side) + 0.5) / 256) / 2**zoom for start in (left, top))
        return self.from_above(x * 360 - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * y)))))

    def staticmap(self, path, query, body):
        (lat, lon), zoom = map(float, query["center"].split(",")), int(query["zoom"])
        x, y = (lon + 180) / 360, (1 - math.asinh(math.tan(math.radians(lat))) / math.pi) / 2
        return self._map(zoom, x * 2**zoom - 1.25, y * 2**zoom - 1.25, 640)

    def tiles(self, path, query, body):
        return self._map(*map(int, path.split("/")[2:]), 256)

    def graph(self, path, query, body):
        """A panorama stands before the first six houses, and a plain camera faces house 7."""
        if path != "/graph/images":
            with self.lock:
                self.files += 1
                return {"thumb_2048_url": f"{self.url}/cdn/{path.split('/')[-1]}?expires={self.files}"}
        views = [{"id": str(x + 1000), "x": x, "compass_angle": 77.0, "is_pano": True} for x in (3, 43, 60)]
        views += [{"id": "1120", "x": 120, "compass_angle": 10.0, "camera_parameters": [0.8, 0, 0]}]
        views = [{"id": str(2000 + i), "x": i / 30} for i in range(2100)] + views  # With no heading, these are no use.
        box = shapely.box(*map(float, query["bbox"].split(",")))
        found = [view for view in views if shapely.contains_xy(box, *self.degrees(view["x"], 0.5))][
            : int(query["limit"])
        ]
        about = {"captured_at": 1507560881000, "creator": {"username": "mapper"}}
        return {"data": [view | about | {"geometry": {"coordinates": self.degrees(view["x"], 0)}} for view in found]}

    def cdn(self, path, query, body):
        x, across = int(path.split("/")[-1]) - 1000, np.linspace(-0.5, 0.5, 1024)
        return self.from_road(x, 10 + np.degrees(np.arctan(across / 0.8)) if x == 120 else 77 + 360 * across, 512)

    def interpreter(self, path, query, body):
        south, west, north, east = map(float, re.search(r"\((.*?)\)", dict(parse_qsl(body))["data"])[1].split(","))
        elements = []
        for number in self.numbers:
            ring = [{"lon": lon, "lat": lat} for lon, lat in self.outline(number).exterior.coords]
            way = {
                "type": "way",
                "id": number,
                "tags": {"building": "house", "building:levels": str(number)},
                "geometry": ring,
            }
            if number == 8:  # One ring in two ways.
                way |= {
                    "type": "relation",
                    "members": [{"type": "way", "role": "outer", "geometry": part} for part in (ring[:3], ring[2:])],
                }
            elements += [way] * self.outline(number).intersects(shapely.box(west, south, east, north))
        if len(elements) > 6:
            return {"elements": elements[:2], "remark": "runtime error: Query timed out"}
        return {"elements": elements}

    def arcgis(self, path, query, body):
        if not path.endswith("query"):
            return {"maxRecordCount": 5}
        if "returnIdsOnly" in query:
            return {"objectIdFieldName": "OBJECTID", "objectIds": list(self.numbers)[::-1]}
        first, last = map(int, re.findall(r"OBJECTID [<>]= (\d+)", query["where"]))
        rows = [
            {
                "properties": {"OBJECTID": n, "YRBUILT": 1950 + n if n > 1 else None},
                "geometry": json.loads(shapely.to_geojson(self.outline(n))),
            }
            for n in range(first, last + 1)
        ]
        return {"type": "FeatureCollection", "features": rows[:3]}  # Fewer than it promised.

    def resource(self, path, query, body):
        assert query["$order"] == ":id"
        places = ({"type": "Point", "coordinates": self.degrees(*self.middle(n))} for n in self.numbers)
        rows = [
            {"the_geom": place, **{"year_built": str(1950 + n)}} if n > 1 else {"the_geom": place}
            for n, place in enumerate(places, 1)
        ]
        return rows[int(query["$offset"]) :][:3]


@pytest.fixture(scope="session")
def street():
    return Street()


@pytest.fixture
def services(monkeypatch):
    played = Services()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, content = played.answer(self)
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            try:
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(content)
            except ConnectionError:
                pass

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    played.url, played.key = f"http://127.0.0.1:{server.server_port}", KEY
    played.at = lambda path="", **more: {"url": played.url + path, "wait": 0.01, "per_second": 1000} | more
    for name, value in {"GOOGLE_MAPS_API_KEY": KEY, "MAPILLARY_TOKEN": KEY, "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GOOGLE_MAPS_SIGNING_SECRET", raising=False)
    yield played
    server.shutdown()
    server.server_close()


@pytest.fixture
def city():
    """Writes city.yaml, and returns the arguments that follow a step's name."""

    def write(**config):
        Path("city.yaml").write_text(yaml.safe_dump({"formats": ["csv"]} | config))
        return "city.yaml", "--out=out"

    return write


@pytest.fixture
def built(city, muntin):
    """Builds a config, and returns the inventory."""

    def build(**config):
        muntin("inventory", "build", *city(**config))
        return pd.read_csv("out/inventory.csv", dtype={"problems": str}).fillna({"problems": ""})

    return build


@pytest.fixture(scope="session")
def town():
    """Makes a table whose year follows the place, and whose storeys and use follow the area."""

    def make(count=500, seed=0):
        rng = np.random.default_rng(seed)
        x, y = rng.random((2, count))
        area = rng.lognormal(5, 0.5, count).round()
        table = pd.DataFrame(
            {
                "parcel": [f"{row:05}" for row in range(count)],
                "lon": (x / 50 + 5).round(6),
                "lat": (y / 50 + 50).round(6),
            }
        )
        table["year"] = (1950 + 30 * np.sin(6 * x) + 20 * y + rng.normal(0, 3, count)).round().astype(int)
        table["stories"] = (area / 100 + rng.normal(0, 0.3, count)).clip(1, 5).round().astype(int)
        return table.assign(area=area + 0.5, use=np.where(area + rng.normal(0, 20, count) > 180, "flats", "house"))

    return make
