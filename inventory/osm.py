"""OpenStreetMap's buildings, from an extract or from Overpass, as rows."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from muntin.files.errors import InputError, require
from muntin.files.words import counted
from muntin.inventory.config import Osm, Overpass
from muntin.inventory.places import sound
from muntin.inventory.records import places_of
from muntin.inventory.services.client import Again, Client, Endpoint, Failed, Reply
from muntin.inventory.tables.cells import as_text
from muntin.inventory.values import read_values

log = logging.getLogger(__name__)

Box = tuple[float, float, float, float]
Line = list[tuple[float, float] | None]

TAGS = {
    "year_built": "start_date",
    "stories": "building:levels",
    "height": "height",
    "dwellings": "building:flats",
    "occupancy": "building",
    "structure": "building:structure",
    "material": "building:material",
    "roof_shape": "roof:shape",
}
NOT_BUILDINGS = ("no", "entrance", "demolished", "proposed")
TILE, MOST_TILES = 0.05, 2000


@dataclass
class Element:
    """A node, way or relation. In its `lines`, None stands for a node that the extract lacks."""

    name: str
    tags: dict[str, str]
    lines: list[Line] = field(default_factory=list)

    def shape(self) -> Any:
        """Its outline, or a point where that is not whole."""
        points = [point for line in self.lines for point in line if point]
        if len(points) >= 4 and len(points) == sum(map(len, self.lines)):
            if len(self.lines) == 1 and points[0] == points[-1]:
                return shapely.Polygon(points)
            area = shapely.build_area(shapely.MultiLineString([line for line in self.lines if len(line) > 1]))
            if not area.is_empty:
                return area
        return shapely.Point(np.mean(points, 0)) if points else None


def read_osm(client: Client, settings: Osm, box: Box | None) -> pd.DataFrame:
    """The buildings that touch `box`, which is west, south, east, north."""
    if settings.overpass:
        require(box, "osm: Overpass needs a `bbox`, or records with places")
        assert box
        elements = list({element.name: element for element in _from_overpass(client, settings.overpass, box)}.values())
    else:
        assert settings.path
        elements = _from_file(settings.path)
    others = sum(element.tags["building"] in NOT_BUILDINGS for element in elements)
    elements = [element for element in elements if element.tags["building"] not in NOT_BUILDINGS]
    shapes = sound(np.array([element.shape() for element in elements], object))
    inside = shapely.intersects(shapes, shapely.box(*box)) if box else np.ones(len(shapes), bool)
    elements, shapes = [element for element, kept in zip(elements, inside, strict=True) if kept], shapes[inside]

    def tag(key: str) -> pd.Series:
        return as_text(pd.Series([element.tags.get(key) for element in elements], dtype="str"))

    rows = pd.DataFrame({name: read_values(name, tag(key)) for name, key in TAGS.items()}).dropna(axis=1, how="all")
    rows = rows.assign(
        source="osm", id=[element.name for element in elements], geometry=shapes, place=places_of(shapes)
    )
    rows = rows.assign(
        address=tag("addr:housenumber") + " " + tag("addr:street"), city=tag("addr:city"), zip=tag("addr:postcode")
    )
    cut = (rows["place"] != "footprint") & ~rows["id"].astype("str").str.startswith("n")
    rows["problems"] = np.where(cut, "its outline is not whole in OpenStreetMap's data", "")
    notes = f"; {others} entrances and the like" * bool(others) + f"; {(~inside).sum():,} outside the area" * (
        not inside.all()
    )
    log.info("OpenStreetMap: %s%s", counted(len(rows), "building"), notes.replace(";", "; left out:", 1))
    return rows


def _from_file(path: Path) -> list[Element]:
    import osmium

    require(path.is_file(), f"{path}: no such file")

    def line(way: Any) -> Line:
        return [(node.lon, node.lat) if node.location.valid() else None for node in way.nodes]

    elements, members = [], {}
    try:
        for part in (
            osmium.FileProcessor(path.absolute()).with_locations().with_filter(osmium.filter.KeyFilter("building"))
        ):
            element = Element(f"{part.type_str()}{part.id}", dict(part.tags))
            if isinstance(part, osmium.osm.Relation):
                members[element.name] = [
                    member.ref for member in part.members if member.type == "w" and member.role != "part"
                ]
            else:
                element.lines = [[(part.lon, part.lat)] if isinstance(part, osmium.osm.Node) else line(part)]
            elements.append(element)
        if members:
            ways = osmium.FileProcessor(path.absolute(), osmium.osm.NODE | osmium.osm.WAY).with_locations()
            ways.with_filter(osmium.filter.EntityFilter(osmium.osm.WAY))
            ways.with_filter(
                osmium.filter.IdFilter([abs(number) for numbers in members.values() for number in numbers])
            )
            lines = {way.id: line(way) for way in ways}
            for element in elements:
                element.lines += [lines.get(number, [None]) for number in members.get(element.name, [])]
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path}: cannot be read as .osm.pbf or .osm ({error})") from None
    return elements


def _from_overpass(client: Client, settings: Overpass, box: Box) -> Iterator[Element]:
    endpoint = Endpoint(client, "overpass", settings)

    def read(reply: Reply, last: bool) -> list[Element] | None:
        content = reply.json()
        if "runtime error" in content.get("remark", ""):  # What came is only a part.
            if last:
                raise Again("it runs out of time, even on a small box")
            return None
        return [Element(f"{part['type'][0]}{part['id']}", part["tags"], _lines(part)) for part in content["elements"]]

    def within(tile: Box, splits: int = 3) -> list[Element]:
        west, south, east, north = tile
        query = f'[out:json][timeout:180];nwr["building"]({south:.7f},{west:.7f},{north:.7f},{east:.7f});out geom;'
        found = endpoint.ask(settings.url, partial(read, last=not splits), data={"data": query})
        return (
            [element for part in tiles(tile, 2, 2) for element in within(part, splits - 1)] if found is None else found
        )

    across, up = (int(np.ceil((box[axis + 2] - box[axis]) / TILE)) for axis in (0, 1))
    require(across * up <= MOST_TILES, "osm: the area is too large for Overpass; give a smaller `bbox`, or an extract")
    for found in endpoint.each(within, tiles(box, across, up), "OpenStreetMap"):
        if isinstance(found, Failed):
            raise InputError(str(found))
        yield from found


def _lines(part: dict[str, Any]) -> list[Line]:
    if part["type"] == "node":
        return [[(part["lon"], part["lat"])]]
    ways = [way for way in part.get("members", [part]) if way["type"] == "way" and way.get("role") != "part"]
    return [[node and (node["lon"], node["lat"]) for node in way.get("geometry", [None])] for way in ways]


def tiles(box: Box, across: int, up: int) -> list[Box]:
    lons, lats = np.linspace(box[0], box[2], across + 1).tolist(), np.linspace(box[1], box[3], up + 1).tolist()
    return [(lons[i], lats[j], lons[i + 1], lats[j + 1]) for i in range(across) for j in range(up)]
