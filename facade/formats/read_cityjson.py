"""Reading CityJSON 1.1 and 2.0."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from muntin.facade.model import Building, Extent, Model, Part, Role, Surface, city_material, polygon
from muntin.facade.place import Place
from muntin.facade.textures import TextureFiles
from muntin.files.errors import InputError, require

DEPTHS = {"MultiSurface": 1, "CompositeSurface": 1, "Solid": 2, "MultiSolid": 3, "CompositeSolid": 3}
"""How deep each kind of geometry nests its polygons."""

KIN = ("Part", "Installation", "ConstructiveElement", "Room", "Storey", "Unit", "Furniture", "HollowSpace")
"""Objects of these kinds belong to their parent."""


def read_cityjson(path: Path) -> Model:
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    require(isinstance(document, dict) and document.get("type") == "CityJSON", f"{path}: not a CityJSON file")
    version = str(document.get("version"))
    require(version[:3] in ("1.1", "2.0"), f"{path}: CityJSON {version}; upgrade it to 2.0, with cjio for example")
    reader, extent = _Reader(document, path), Extent()
    for building in reader.buildings(Place()):
        extent.add(surface for part in building.parts for surface in part.surfaces)
    place = extent.place(document.get("metadata", {}).get("referenceSystem"), path)
    grain = float(np.max(np.multiply(document["transform"]["scale"], place.metres)))
    return Model(
        path,
        "cityjson",
        place,
        lambda: reader.buildings(place),
        reader.textures,
        grain,
        theme=reader.theme or "rgbTexture",
        raw=document,
        unconverted=reader.unconverted,
    )


class _Reader:
    def __init__(self, document: dict[str, Any], path: Path) -> None:
        self.objects, self.appearance, self.path = document["CityObjects"], document.get("appearance", {}), path
        document["vertices"] = np.array(document["vertices"], np.int64).reshape(-1, 3)
        scale, shift = (np.array(document["transform"][key], float) for key in ("scale", "translate"))
        self.points = document["vertices"] * scale + shift
        self.uvs = np.array(self.appearance.get("vertices-texture", []), float).reshape(-1, 2)
        self.textures, self.unconverted = TextureFiles(path.parent), set[str]()
        self.theme: str | None = self.appearance.get("default-theme-texture")

    def buildings(self, place: Place) -> Iterator[Building]:
        points, children, seen = place.to_local(self.points), defaultdict(list), set[str]()
        for name, entry in self.objects.items():
            parent = next((parent for parent in entry.get("parents", []) if parent in self.objects), None)
            children[parent if entry["type"].endswith(KIN) else None].append(name)
        for name in children[None]:
            parts = [self._part(name, None, points)]
            for part in parts:
                parts += [self._part(child, part, points) for child in children[part.id]]
            seen.update(part.id for part in parts)
            yield Building(parts)
        require(len(seen) == len(self.objects), f"{self.path}: some of its objects are their own ancestors")

    def _part(self, name: str, parent: Part | None, points: np.ndarray) -> Part:
        entry = self.objects[name]
        try:
            surfaces = [one for geometry in entry.get("geometry", []) for one in self._surfaces(geometry, points)]
        except IndexError:
            raise InputError(f"{self.path}: a damaged model: an index in {name} points at nothing") from None
        attributes = entry.get("attributes", {}) | ({"address": entry["address"]} if "address" in entry else {})
        return Part(name, entry["type"], attributes, surfaces, parent, entry)

    def _surfaces(self, geometry: dict[str, Any], points: np.ndarray) -> Iterator[Surface]:
        if geometry["type"] not in DEPTHS:
            self.unconverted.add(geometry["type"])
            return
        semantics, looks = geometry.get("semantics", {}), geometry.get("texture", {})
        roles = [
            Role(entry["type"], {key: entry[key] for key in entry.keys() - {"type", "parent", "children"}})
            for entry in semantics.get("surfaces", [])
        ]
        self.theme = self.theme or next(iter(looks), None)
        texture: dict[str, Any] = looks.get(self.theme) or next(iter(looks.values()), {})
        paint: dict[str, Any] = next(iter(geometry.get("material", {}).values()), {})
        columns = (geometry["boundaries"], semantics.get("values"), texture.get("values"), paint.get("values"))
        for rings, meaning, mapped, painted in _polygons(columns, DEPTHS[geometry["type"]]):
            require(min(map(min, rings)) >= 0, f"{self.path}: a polygon has a negative index")
            role, painted = None if meaning is None else roles[meaning], paint.get("value", painted)
            textured = bool(mapped) and all(ring and ring[0] is not None for ring in mapped)
            picture = self.textures.get(self.appearance["textures"][mapped[0][0]]["image"]) if textured else None
            colour = None if painted is None else self.appearance["materials"][painted].get("diffuseColor")
            if min(map(len, rings)) > 2:
                yield polygon(
                    [points[ring] for ring in rings],
                    [self.uvs[ring[1:]] for ring in mapped] if picture else None,
                    city_material(role, picture, colour and tuple(colour)),
                    role=role,
                    lod=str(geometry["lod"]),
                )


def _polygons(columns: tuple[Any, ...], depth: int) -> Iterator[tuple[Any, ...]]:
    """Each polygon of the first nested list, with its entry in the others, where null stands for a whole branch."""
    for place in range(len(columns[0])):
        entries = tuple(
            column[place] if isinstance(column, list) and place < len(column) else None for column in columns
        )
        yield from _polygons(entries, depth - 1) if depth > 1 else [entries]
