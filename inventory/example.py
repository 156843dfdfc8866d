"""A made-up town: a tax table with gaps, a map, and drawn photos. None of it is real."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from PIL.ExifTags import GPS, IFD, Base

from muntin.files.atomic import replacing
from muntin.files.errors import require
from muntin.files.tables import write_table

CONFIG = """\
name: Exampleton, a made-up town
records:
  - path: tax_roll.csv
    units: {floor_area: ft2}
osm: map.osm
pictures:
  photos: photos
vision:
  attributes: [material, soft_story]
  block: 80
  # A small network with random weights reads these drawings, and needs no download. For real photos, delete this.
  options: [--model.backbone=resnet10t, --model.pretrained=false, --model.side=96]
impute:
  draws: 2
hazus:
  seismic_zone: 4
"""
STREETS = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple")
WALLS = {"brick": (165, 75, 55), "wood": (110, 150, 175), "plaster": (230, 215, 170)}
ORIGIN, DEGREE = (-30.0, 30.0), 111_000  # In the open Atlantic.


@dataclass
class House:
    """Its middle is `x`, `y` metres from the origin, and it faces the street to the `north` or the south."""

    number: int
    street: str
    x: float
    y: float
    north: bool
    year: int
    stories: int
    material: str
    soft: bool

    @property
    def half(self) -> float:
        return 4.0 + self.stories

    @property
    def use(self) -> str:
        return "Apartments" if self.stories > 2 else "Retail store" if self.street == "Elm" else "Single Family"


def houses(rng: np.random.Generator) -> list[House]:
    """The town grew outward from an old, tall middle."""
    found = []
    for line, street in enumerate(STREETS):
        for number in range(1, 49):
            x, y, north = 24.0 * ((number - 1) // 2), 75.0 * line + (-18, 18)[number % 2], number % 2 == 0
            out = math.hypot(x - 200, y - 240) / 400
            year, stories = (
                int(1915 + 85 * out + rng.normal(0, 7)),
                int(np.clip(3.9 - 3 * out + rng.normal(0, 0.6), 1, 4)),
            )
            material = list(WALLS)[int(np.clip((year - 1915) / 26 + rng.normal(0, 0.6), 0, 2))]
            found.append(
                House(number, street, x, y, north, year, stories, material, stories > 1 and rng.random() < 1.05 - out)
            )
    return found


def degrees(x: float, y: float) -> tuple[float, float]:
    return round(ORIGIN[0] + x / DEGREE / math.cos(math.radians(ORIGIN[1])), 7), round(ORIGIN[1] + y / DEGREE, 7)


def write_example(folder: Path) -> Path:
    """Write the town, and return its config."""
    require(not folder.exists() or not any(folder.iterdir()), f"{folder}: it is not empty; give another --out")
    require(folder.resolve() != Path.cwd(), f"{folder}: the working folder cannot be replaced; give --out a new one")
    rng = np.random.default_rng(0)
    town = houses(rng)
    with replacing(folder.absolute()) as scratch:
        (scratch / "photos").mkdir(parents=True)
        (scratch / "city.yaml").write_text(CONFIG, encoding="utf-8")
        (scratch / "map.osm").write_text(_map(town, rng), encoding="utf-8")
        header = [
            "APN",
            "Site Address",
            "Year Built",
            "Stories",
            "Building Area",
            "Use",
            "Assessed Value",
            "Soft Story",
            "Retrofit",
        ]
        write_table(scratch / "tax_roll.csv", header, [_record(house, rng) for house in town if rng.random() < 0.96])
        for house in town:
            if rng.random() < 0.92 and not (house.x > 380 and house.y > 380):
                _photo(house, rng, scratch / "photos" / f"{house.street}_{house.number}.jpg")
    return folder / "city.yaml"


def _record(house: House, rng: np.random.Generator) -> list[object]:
    area = round(house.stories * (2 * house.half) ** 2 * 10.76 * rng.uniform(0.8, 1))
    surveyed, lost = rng.random() < 0.5, house.x < 130 and 60 < house.y < 190
    return [
        f"0{STREETS.index(house.street)}-{house.number:03}",
        f"{house.number} {house.street.upper()} ST",
        0 if lost or rng.random() < 0.1 else house.year,
        house.stories if rng.random() < 0.75 else "",
        area if rng.random() < 0.85 else "NA",
        house.use if rng.random() < 0.85 else "",
        round(area * rng.uniform(60, 200), -2),
        ("no", "yes")[int(house.soft)] * surveyed,
        "complete" * (surveyed and house.soft and rng.random() < 0.3),
    ]


def _map(town: list[House], rng: np.random.Generator) -> str:
    nodes, ways = [], []
    for way, house in enumerate(town, 1):
        corners = [4 * way + corner for corner in range(4)]
        for node, (east, north) in zip(corners, ((-1, -1), (1, -1), (1, 1), (-1, 1)), strict=True):
            lon, lat = degrees(house.x + east * house.half, house.y + north * house.half)
            nodes.append(f'<node id="{node}" lon="{lon}" lat="{lat}"/>')
        tags = {"building": "yes", "addr:housenumber": house.number, "addr:street": f"{house.street} Street"}
        tags |= {"building:material": house.material} if rng.random() < 0.5 else {}
        tags |= {"building:levels": house.stories + (rng.random() < 0.1)} if rng.random() < 0.3 else {}
        parts = [f'<nd ref="{node}"/>' for node in (*corners, corners[0])] + [
            f'<tag k="{k}" v="{v}"/>' for k, v in tags.items()
        ]
        ways.append(f'<way id="{way}">{"".join(parts)}</way>')
    return "\n".join(['<osm version="0.6" generator="made up by Muntin">', *nodes, *ways, "</osm>\n"])


def _photo(house: House, rng: np.random.Generator, path: Path) -> None:
    # Leaves behind the house, unlike in any two photos, so that none is taken for a copy of another.
    leaves = rng.integers(0, 110, (14, 14, 1)) + np.array([60, 100, 70])
    picture = Image.fromarray(leaves.astype(np.uint8)).resize((160, 160), Image.Resampling.BICUBIC)
    draw, storey = ImageDraw.Draw(picture), int(rng.integers(26, 34))
    left, right, ground = (int(rng.integers(*span)) for span in ((12, 40), (120, 148), (136, 156)))
    wall = tuple(int(part * rng.uniform(0.93, 1.07)) for part in WALLS[house.material])
    draw.rectangle((left, ground - storey * house.stories, right, ground), wall)
    for floor in range(house.stories):
        top = ground - storey * (floor + 1) + 7
        for x in np.linspace(left + 8, right - 22, int(rng.integers(3, 5))):
            draw.rectangle((x, top, x + 14, top + 14), (235, 240, 250), "dimgray")
    if house.soft:
        draw.rectangle((left + 3, ground - storey + 3, right - 3, ground), (15, 15, 18))
    lon, lat = degrees(house.x, house.y + (18 if house.north else -18))
    tags = Image.Exif()
    tags[Base.Artist], tags[Base.DateTime] = "Drawn by Muntin", "2026:06:01 12:00:00"
    tags[IFD.GPSInfo] = {
        GPS.GPSLongitudeRef: "W",
        GPS.GPSLongitude: (int(-lon), 0, -lon % 1 * 3600),
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: (int(lat), 0, lat % 1 * 3600),
        GPS.GPSImgDirection: (180.0 * house.north + rng.normal(0, 5)) % 360,
    }
    picture.filter(ImageFilter.GaussianBlur(0.6)).save(path, exif=tags, quality=90)
