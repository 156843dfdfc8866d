"""Reading glTF and GLB through memory maps. Each node with a mesh is a building."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from muntin.facade.model import OWN, Building, Extent, Material, Model, Part, Surface, from_linear
from muntin.facade.place import FROM_Y_UP, Place
from muntin.facade.textures import Texture, TextureFiles
from muntin.files.errors import require
from muntin.grammar.mesh import Mesh

UNDERSTOOD = {"KHR_texture_transform", "KHR_mesh_quantization", "KHR_materials_unlit", "EXT_texture_webp", "CESIUM_RTC"}
_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
TRIANGLES, STRIP, FAN = 4, 5, 6


def read_gltf(path: Path, unit: float) -> Model:
    reader, extent = _Reader(path, unit), Extent()
    for building in reader.buildings(Place()):
        extent.add(building.parts[0].surfaces)
    asset, place = reader.document["asset"], extent.place(None, path)
    require(asset.get("generator") != "Muntin", f"{path}: {OWN}")
    about = {"credit": asset.get("copyright"), "unconverted": reader.unconverted}
    return Model(path, "gltf", place, lambda: reader.buildings(place), reader.textures, reader.grain, **about)


class _Reader:
    def __init__(self, path: Path, unit: float) -> None:
        self.path, self.unit, self.grain, self.binary = path, unit, 0.001, 0
        self.textures, self.unconverted = TextureFiles(path.parent), set[str]()
        with path.open("rb") as file:
            if file.read(4) == b"glTF":
                version, whole, length, _ = struct.unpack("<4I", file.read(16))
                require(version == 2, f"{path}: glTF {version}; only 2.0 is read")
                require(whole <= path.stat().st_size, f"{path}: the file is cut short")
                self.document, self.binary = json.loads(file.read(length)), 28 + length
            else:
                self.document = json.loads(path.read_text(encoding="utf-8-sig"))
        needed = ", ".join(sorted(set(self.document.get("extensionsRequired", [])) - UNDERSTOOD))
        require(not needed, f"{path}: it needs {needed}; export it without that")
        used = {*self.document.get("extensionsUsed", []), *self.document.keys() & {"animations", "cameras", "skins"}}
        self.unconverted |= used - UNDERSTOOD
        self.buffer, self.material = cache(self._buffer), cache(self._material)

    def buildings(self, place: Place) -> Iterator[Building]:
        nodes, names, top = self.document.get("nodes", []), set(), np.eye(4)
        top[:3, :3] = FROM_Y_UP.T * self.unit
        top[:3, 3] = self.document.get("extensions", {}).get("CESIUM_RTC", {}).get("center", 0)
        roots = self.document["scenes"][self.document.get("scene", 0)].get("nodes", [])
        waiting, seen = [(index, top, "", dict[str, Any]()) for index in roots[::-1]], set()
        while waiting:
            index, above, name, extras = waiting.pop()
            require(index not in seen, f"{self.path}: node {index} has two parents, or is its own ancestor")
            seen.add(index)
            node = nodes[index]
            matrix, name = above @ _matrix(node), node.get("name") or name
            extras = extras | node["extras"] if isinstance(node.get("extras"), dict) else extras
            waiting += [(child, matrix, name, extras) for child in node.get("children", [])[::-1]]
            if "mesh" in node:
                mesh = self.document["meshes"][node["mesh"]]
                name = name or mesh.get("name") or f"node-{index}"
                names.add(name := f"{name}-{index}" if name in names else name)
                surfaces = [
                    found for primitive in mesh["primitives"] for found in self._surface(primitive, matrix, place)
                ]
                yield Building([Part(name, attributes=extras, surfaces=surfaces)])

    def _surface(self, primitive: dict[str, Any], matrix: np.ndarray, place: Place) -> list[Surface]:
        attributes, mode = primitive["attributes"], primitive.get("mode", TRIANGLES)
        if mode < TRIANGLES:
            self.unconverted.add("points and lines")
            return []
        count = self.document["accessors"][attributes["POSITION"]]["count"]
        order = (
            self._values(primitive["indices"])[:, 0]
            if "indices" in primitive
            else np.arange(len(self._values(attributes["POSITION"])))
        )
        steps = np.arange(len(order) - 2)
        if mode == STRIP:
            order = order[np.c_[steps, steps + 1 + steps % 2, steps + 2 - steps % 2]]
        elif mode == FAN:
            order = order[np.c_[0 * steps, steps + 1, steps + 2]]
        used, triangles = np.unique(order.ravel()[: order.size // 3 * 3], return_inverse=True)
        if not len(used):
            return []
        require(used[-1] < count, f"{self.path}: a triangle names a point that the file lacks")
        points, turn = self._values(attributes["POSITION"], used), matrix[:3, :3]
        self.grain = max(self.grain, float(np.spacing(np.float32(np.abs(points).max())) * np.abs(turn).max()))
        mesh = Mesh(
            place.to_local(points @ turn.T + matrix[:3, 3]),
            triangles.reshape(-1, 3)[:, :: -1 if np.linalg.det(turn) < 0 else 1],
        )
        material, channel, warp = self.material(primitive.get("material"))
        uvs, extras = None, {}
        if (name := f"TEXCOORD_{channel}") in attributes:
            uvs = np.c_[np.nan_to_num(self._values(attributes[name], used)), np.ones(len(used))] @ warp.T * (1, -1) + (
                0,
                1,
            )
        if "NORMAL" in attributes:
            normals = self._values(attributes["NORMAL"], used) @ np.linalg.pinv(turn)
            if ((lengths := np.linalg.norm(normals, axis=1, keepdims=True)) > 0).all():
                extras["NORMAL"] = normals / lengths
        if "COLOR_0" in attributes:
            extras["COLOR_0"] = self._values(attributes["COLOR_0"], used)[:, :3].clip(0, 1)
        return [Surface(mesh, material, uvs, extras=extras)]

    def _buffer(self, index: int) -> tuple[Path | bytes, int]:
        """Where a buffer lies, and at what offset."""
        uri = self.document["buffers"][index].get("uri")
        if uri is None:
            return self.path, self.binary
        return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else self._beside(uri), 0

    def _beside(self, uri: str) -> Path:
        """A buffer's bytes go into the outputs, so a model may not name just any file."""
        found = self.textures.find(uri)
        require(
            found.resolve().is_relative_to(self.path.parent.resolve()),
            f"{self.path}: its buffer {uri} lies outside its folder",
        )
        return found

    def _values(self, index: int, rows: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        accessor = self.document["accessors"][index]
        require("bufferView" in accessor and "sparse" not in accessor, f"{self.path}: sparse accessors are not read")
        view, kind = self.document["bufferViews"][accessor["bufferView"]], np.dtype(_TYPES[accessor["componentType"]])
        (source, start), width = self.buffer(view["buffer"]), _WIDTHS[accessor["type"]]
        content = source if isinstance(source, bytes) else np.memmap(source, np.uint8, "r")
        start += view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        strides = (view.get("byteStride", width * kind.itemsize), kind.itemsize)
        require(strides[0] > 0, f"{self.path}: accessor {index} has no stride")
        values = np.array(np.ndarray((accessor["count"], width), kind, content, start, strides)[rows])
        return np.maximum(values / np.iinfo(kind).max, -1) if accessor.get("normalized") else values

    def _material(self, index: int | None) -> tuple[Material, int, np.ndarray]:
        """With its UVs' channel, and the (2, 3) matrix that they go through."""
        if index is None:
            return Material(), 0, np.eye(2, 3)
        entry = self.document["materials"][index]
        paint = entry.get("pbrMetallicRoughness", {})
        *colour, opacity = np.clip(paint.get("baseColorFactor", [1, 1, 1, 1]), 0, 1).tolist()
        mapped, texture = paint.get("baseColorTexture", {}), None
        if maps := sorted(key for key in (*entry, *paint) if key.endswith("Texture") and key != "baseColorTexture"):
            self.unconverted.update(maps)
        if mapped:
            named = self.document["textures"][mapped["index"]]
            texture = self._texture(
                named.get("source", named.get("extensions", {}).get("EXT_texture_webp", {}).get("source"))
            )
        change = mapped.get("extensions", {}).get("KHR_texture_transform", {})
        cos, sin = np.cos(angle := change.get("rotation", 0)), np.sin(angle)
        warp = np.c_[np.array([[cos, sin], [-sin, cos]]) * change.get("scale", 1), change.get("offset", (0, 0))]
        material = Material(
            tuple(from_linear(colour).tolist()),
            texture,
            entry.get("name", f"material{index}"),
            opacity,
            float(np.clip(paint.get("roughnessFactor", 1), 0, 1)),
            bool(entry.get("doubleSided")),
            entry.get("alphaMode", "OPAQUE"),
            float(np.clip(paint.get("metallicFactor", 1), 0, 1)),
            None if "emissiveTexture" in entry else tuple(entry.get("emissiveFactor", ())) or None,
        )
        return material, change.get("texCoord", mapped.get("texCoord", 0)), warp

    def _texture(self, index: int | None) -> Texture | None:
        if index is None:
            return None
        image = self.document["images"][index]
        if "bufferView" in image:
            view = self.document["bufferViews"][image["bufferView"]]
            source, start = self.buffer(view["buffer"])
            start, length = start + view.get("byteOffset", 0), view["byteLength"]
            held = (
                Texture(source[start : start + length])
                if isinstance(source, bytes)
                else Texture(source, (start, length))
            )
        elif image["uri"].startswith("data:"):
            held = Texture(base64.b64decode(image["uri"].partition(",")[2]))
        else:
            return self.textures.get(image["uri"])
        return self.textures.get(f"image {index}", held)


def _matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
