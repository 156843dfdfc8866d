"""Writing CityJSON 2.0. A CityJSON input keeps all that it holds, and gains a LoD3 geometry where it has windows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from muntin.facade.build import Built
from muntin.facade.formats.city import Roles, seen_shapes
from muntin.facade.formats.writer import Writer, lines, moved
from muntin.facade.model import Material, Part, Role, Surface
from muntin.facade.textures import Texture

GRAIN = 0.0001
"""The grid of a new file's points, in metres."""

KINDS = ("Building", "BuildingPart", "BuildingInstallation")


class CityJSONWriter(Writer):
    suffix = ".city.json"

    def begin(self) -> None:
        place, self.native = self.model.place, self.model.format == "cityjson"
        self.document: dict[str, Any] = dict(self.model.raw) if self.native else {"type": "CityJSON"}
        self.document["version"] = "2.0"
        self.document.pop("CityObjects", None)
        if not self.native:
            scale = 10.0 ** np.round(np.log10(GRAIN / np.array(place.metres)))
            self.document["transform"] = {"scale": scale.tolist(), "translate": list(place.origin)}
            if place.epsg:
                self.document["metadata"] = {"referenceSystem": f"https://www.opengis.net/def/crs/EPSG/0/{place.epsg}"}
            if place.crs and (not place.epsg or re.search("[,+*]", place.crs)):
                self.model.unconverted.add(f"the {'heights of the ' * bool(place.epsg)}system {place.crs}, in CityJSON")
        # A grid of centimetres would crush the bars. A finer one by a power of ten moves no point.
        scale, self.origin = (np.array(self.document["transform"][key]) for key in ("scale", "translate"))
        finer = 10 ** np.ceil(np.log10(scale * place.metres / 0.00101)).clip(0).astype(int)
        self.scale = scale / finer
        self.document["transform"] = {"scale": self.scale.tolist(), "translate": self.origin.tolist()}
        self.appearance = {"textures": [], "materials": []} | self.document.pop("appearance", {})
        self.appearance["textures"] = [self._moved_texture(entry) for entry in self.appearance["textures"]]
        self.appearance["materials"] = list(self.appearance["materials"])
        self.points, self.uvs, self.counts = self.spool(), self.spool(), defaultdict[Any, int](int)
        self._store(self.points, self.document.pop("vertices", np.zeros((0, 3), int)) * finer, "[%d,%d,%d]")
        self._store(self.uvs, np.array(self.appearance.pop("vertices-texture", [])).reshape(-1, 2), "[%r,%r]")
        self.known: dict[Material | Texture, int] = {}
        self.write(_json(self.document)[:-1], ',"CityObjects":{')

    def add(self, built: Built) -> None:
        shapes = seen_shapes(built)
        for part in built.building.parts:
            entry = dict(part.raw) if self.native else self._object(part, built)
            if part in built.surfaces:
                roles = Roles(part)
                pairs = [pair for surface in built.surfaces[part] for pair in roles.split(surface)]
                pieces = [(role, surface, surface.mesh.points) for role, surface in pairs]
                walls = {}
                for copy in built.copies[part]:
                    walls[window := Role("Window", {"id": copy.name, "cluster": copy.cluster})] = copy.role
                    pieces += [(window, one, moved(one.mesh.points, copy.matrix)) for one in shapes[copy.cluster]]
                entry["geometry"] = [*entry["geometry"], self._geometry("3", pieces, walls)]
            self.write("," * bool(self.counts["objects"]), "\n", _json(part.id), ":", _json(entry))
            self.counts["objects"] += 1

    def finish(self) -> None:
        self.write('},\n"vertices":[', self.points, '],\n"appearance":', _json(self.appearance)[:-1])
        self.write(',"vertices-texture":[', self.uvs, "]}}\n")

    def _moved_texture(self, entry: dict[str, Any]) -> dict[str, Any]:
        texture = self.model.textures.get(entry["image"])
        return entry | self._texture_entry(texture) if texture else entry

    def _texture_entry(self, texture: Texture) -> dict[str, str]:
        name = self.textures.put(texture)
        return {"type": name[-3:].upper(), "image": name}

    def _store(self, file: Any, rows: np.ndarray, template: str) -> int:
        """Add rows to one of the file's two long lists, and return the first one's place."""
        start = self.counts[file]
        for at in range(0, len(rows), 2**16):
            file.write(lines(f",{template}", rows[at : at + 2**16])[not start + at :].encode())
        self.counts[file] += len(rows)
        return start

    def _object(self, part: Part, built: Built) -> dict[str, Any]:
        """A part from another format."""
        building = built.building.parts[0].kind == "Building" and (part.kind in KINDS or part.kind == "Room")
        kind = part.kind.replace("Room", "BuildingRoom") if building else "GenericCityObject"
        entry: dict[str, Any] = {
            "type": kind,
            "attributes": ({} if building else {"type": part.kind}) | part.attributes,
        }
        entry |= {"parents": [part.parent.id]} if part.parent else {}
        if children := [other.id for other in built.building.parts if other.parent is part]:
            entry["children"] = children
        roles, levels = Roles(part), defaultdict[str, list[Any]](list)
        for surface in part.surfaces:
            pairs = roles.split(surface) if surface.lod >= "2" and building else [(None, surface)]
            levels[min(surface.lod, "3")] += [(role, one, one.mesh.points) for role, one in pairs]
        return entry | {"geometry": [self._geometry(lod, levels[lod], {}) for lod in sorted(levels) if levels[lod]]}

    def _geometry(
        self, lod: str, pieces: Iterable[tuple[Role | None, Surface, np.ndarray]], walls: dict[Role, Role]
    ) -> dict[str, Any]:
        """A MultiSurface of surfaces with their roles and points. `walls` has each window's."""
        roles: dict[Role, int] = {}
        pieces = list(pieces)
        grid = np.rint(
            (self.model.place.to_file(np.concatenate([piece[2] for piece in pieces])) - self.origin) / self.scale
        )
        grid = grid.astype(np.int64)
        _, first, places = np.unique(np.ascontiguousarray(grid).view("V24").ravel(), True, True)
        used, at = np.zeros(len(first), bool), 0
        rows: list[tuple[Any, ...]] = []
        for role, surface, points in pieces:
            own, at = places[at : at + len(points)].tolist(), at + len(points)
            meaning, texture = None if role is None else roles.setdefault(role, len(roles)), surface.material.texture
            image = self._index(texture) if texture else None
            paint, start = None if texture else self._index(surface.material), 0
            if surface.uvs is not None:
                start = self._store(self.uvs, surface.uvs, "[%.6f,%.6f]")
            for face in surface.mesh.polygons:
                # Corners that meet on the grid count once.
                face = [
                    [i for i, before in zip(ring, ring[-1:] + ring, strict=False) if own[i] != own[before]]
                    for ring in face
                ]
                if len(face[0]) > 2:
                    face = [ring for ring in face if len(ring) > 2]
                    mapped = [[image, *(start + i for i in ring)] if texture else [None] for ring in face]
                    rows.append(([[own[i] for i in ring] for ring in face], meaning, mapped, paint))
        boundaries, meanings, mappings, paints = zip(*rows, strict=True) if rows else ((),) * 4
        used[[i for face in boundaries for ring in face for i in ring]] = True
        final = (used.cumsum() - 1 + self._store(self.points, grid[first[used]], "[%d,%d,%d]")).tolist()
        geometry: dict[str, Any] = {"type": "MultiSurface", "lod": lod}
        geometry["boundaries"] = [[[final[i] for i in ring] for ring in face] for face in boundaries]
        if roles:
            surfaces: list[dict[str, Any]] = [role.attributes | {"type": role.kind} for role in roles]
            for window, wall in walls.items():
                surfaces[roles[window]]["parent"] = roles[wall]
                surfaces[roles[wall]].setdefault("children", []).append(roles[window])
            geometry["semantics"] = {"surfaces": surfaces, "values": meanings}
        if None in paints:
            geometry["texture"] = {self.model.theme: {"values": mappings}}
        if any(paint is not None for paint in paints):
            geometry["material"] = {self.model.theme: {"values": paints}}
        return geometry

    def _index(self, look: Material | Texture) -> int:
        if look not in self.known:
            if isinstance(look, Texture):
                entries, entry = self.appearance["textures"], dict[str, Any](self._texture_entry(look))
            else:
                entries = self.appearance["materials"]
                entry = {"name": look.name, "diffuseColor": [round(value, 4) for value in look.colour]}
            self.known[look] = len(entries)
            entries.append(entry)
        return self.known[look]


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
