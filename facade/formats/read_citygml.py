"""Reading CityGML 2.0, one member at a time."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from muntin.facade.formats.gml import APP, GEN, GML, HREF, ID, ROLES, Element, members, name_of
from muntin.facade.model import Building, Extent, Model, Part, Role, Surface, city_material, polygon
from muntin.facade.place import Place
from muntin.facade.textures import TextureFiles
from muntin.files.errors import require

PARTS = ("BuildingPart", "BuildingInstallation", "Room")
POLYGONS = (f"{GML}Polygon", f"{GML}Triangle", f"{GML}Rectangle")
_LOD = re.compile(r"lod(\d)\w+")
_NOT_ATTRIBUTES = (
    "boundedBy",
    "appearance",
    "opening",
    "consistsOfBuildingPart",
    "outerBuildingInstallation",
    "interiorRoom",
)
_NUMBERS = {"intAttribute": int, "doubleAttribute": float, "measureAttribute": float, "measuredHeight": float}
_NUMBERS |= dict.fromkeys(("storeysAboveGround", "storeysBelowGround", "yearOfConstruction", "yearOfDemolition"), int)

Looks = Mapping[str, Any]
"""By a ring's id, its texture's name and UVs. By a geometry's id, its colour."""


def read_citygml(path: Path) -> Model:
    reader, extent, crs, root = _Reader(path), Extent(), None, dict[str, Any]()
    for place, member in enumerate(members(path, root)):
        crs = crs or next(iter(member.xpath("descendant-or-self::*/@srsName")), None)
        if name_of(member) == "appearanceMember":  # It may come after the buildings that it paints.
            reader.shared |= reader.looks(member)
        extent.add(
            surface for part in reader.building(member, place, Place(), False).parts for surface in part.surfaces
        )
    where = extent.place(crs and str(crs), path)

    def buildings() -> Iterator[Building]:
        return (reader.building(member, place, where, True) for place, member in enumerate(members(path)))

    theme = reader.theme or "rgbTexture"
    return Model(
        path, "citygml", where, buildings, reader.textures, theme=theme, raw=root, unconverted=reader.unconverted
    )


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.textures = path, TextureFiles(path.parent)
        self.shared: dict[str, Any] = {}
        self.theme: str | None = None
        self.unconverted: set[str] = set()

    def looks(self, element: Element) -> dict[str, Any]:
        """Of several themes, the first with textures wins."""
        found: dict[str, Any] = {}
        for texture in element.iter(f"{APP}ParameterizedTexture"):
            theme = next((other.findtext(f"{APP}theme") for other in texture.iterancestors(f"{APP}Appearance")), None)
            self.theme, name = self.theme or theme, texture.findtext(f"{APP}imageURI", "")
            for ring in texture.iter(f"{APP}textureCoordinates"):
                if (key := ring.get("ring", "").lstrip("#")) not in found or theme == self.theme:
                    found[key] = name, np.array((ring.text or "").split(), float)
        for paint in element.iter(f"{APP}X3DMaterial"):
            red, green, blue = map(float, paint.findtext(f"{APP}diffuseColor", "0.8 0.8 0.8").split())
            for target in paint.iter(f"{APP}target"):
                found.setdefault((target.text or "").strip().lstrip("#"), (red, green, blue))
        return found

    def building(self, member: Element, place: int, where: Place, whole: bool) -> Building:
        """A member of the file. Unless it is wanted `whole`, only its polygons are read."""
        if name_of(member) not in ("cityObjectMember", "featureMember") or not len(member):
            return Building([], member)
        looks = ChainMap(self.looks(member), self.shared) if whole else {}
        named = {element.get(ID): element for element in member.iter() if element.get(ID)}
        parts: dict[Element, Part] = {}
        for element in [member[0], *member[0].iterdescendants(*(f"{{*}}{name}" for name in PARTS))]:
            parent = next((parts[other] for other in element.iterancestors() if other in parts), None)
            name = element.get(ID) or f"object-{place}-{len(parts)}"
            parts[element] = Part(name, name_of(element), _attributes(element) if whole else {}, [], parent, element)
        roles: dict[Element, Role] = {}
        taken = set()
        # Boundary surfaces go first, so that a polygon which a solid shares with one has its role.
        holders = [
            element for element in member.iter() if _LOD.fullmatch(name_of(element)) or name_of(element) == "tin"
        ]
        for holder in sorted(holders, key=lambda holder: holder.getparent() in parts):
            owner, lod = holder.getparent(), match[1] if (match := _LOD.fullmatch(name_of(holder))) else "1"
            if name_of(owner) in (*ROLES, "Window", "Door") and owner not in roles:
                roles[owner] = Role(
                    name_of(owner), ({"id": owner.get(ID)} if owner.get(ID) else {}) | _attributes(owner), owner
                )
            part, count = next(parts[other] for other in holder.iterancestors() if other in parts), 0
            for element, reverse in self._polygons(holder, named, False, 0):
                count += 1
                if (element, lod) not in taken:
                    taken.add((element, lod))
                    part.surfaces += self._surface(element, reverse, looks, where, role=roles.get(owner), lod=lod)
            if not count:
                self.unconverted.add(name_of(holder))
        return Building(list(parts.values()), member)

    def _polygons(
        self, element: Element, named: Mapping[str, Element], reverse: bool, depth: int
    ) -> Iterator[tuple[Element, bool]]:
        """The polygons in an element and behind its links, and whether each is turned over."""
        require(depth < 40, f"{self.path}: line {element.sourceline}: its geometry links to itself")
        if element.tag in POLYGONS:
            yield element, reverse
        elif name_of(element) != "ImplicitGeometry":
            target = named.get(element.get(HREF, "").lstrip("#"))
            for child in element if target is None else [target]:
                yield from self._polygons(child, named, reverse != (element.get("orientation") == "-"), depth + 1)

    def _surface(self, element: Element, reverse: bool, looks: Looks, where: Place, **about: Any) -> list[Surface]:
        rings, uvs, name, step = [], [], None, -1 if reverse else 1
        for ring in element.iter(f"{GML}LinearRing"):
            numbers = np.array(" ".join(ring.itertext()).replace(",", " ").split(), float)
            flat = ring.xpath("string(ancestor-or-self::*/@srsDimension | */@srsDimension)") == "2"
            require(
                len(numbers) % (2 if flat else 3) == 0,
                f"{self.path}: line {ring.sourceline}: a ring is not of 3D points",
            )
            points = np.pad(numbers.reshape(-1, 2), ((0, 0), (0, 1))) if flat else numbers.reshape(-1, 3)
            count = len(points) - bool(len(points) and (points[0] == points[-1]).all())
            if count > 2:
                rings.append(where.to_local(points[:count][::step]))
                if len(look := looks.get(ring.get(ID), ())) == 2:
                    name = look[0]
                    uvs.append(look[1][: len(look[1]) // 2 * 2].reshape(-1, 2)[:count][::step])
            elif not rings:
                return []
        painted = (looks.get(other.get(ID), ()) for other in (element, *element.iterancestors()))
        colour = next((look for look in painted if len(look) == 3), None)
        material = city_material(about["role"], self.textures.get(name) if name else None, colour)
        return [polygon(rings, uvs, material, raw=None if reverse else element, **about)] if rings else []


def _attributes(element: Element) -> dict[str, Any]:
    """An element's properties as plain values. A name that repeats gives a list."""
    found: dict[str, list[Any]] = {}
    for child in element:
        name = name_of(child)
        if name in _NOT_ATTRIBUTES or _LOD.fullmatch(name) or child.find(f".//{GML}LinearRing") is not None:
            continue
        generic = child.tag.startswith(GEN) and child.get("name")
        text = child.findtext(f"{GEN}value") if generic else None if len(child) else child.text or child.get(HREF, "")
        value: Any = _attributes(child) if text is None else text.strip()
        if name in _NUMBERS and re.fullmatch(r"-?\d{1,18}" + r"(\.\d*)?" * (_NUMBERS[name] is float), str(value)):
            value = _NUMBERS[name](value)
        found.setdefault(generic or name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}
