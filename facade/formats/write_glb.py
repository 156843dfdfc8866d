"""Writing GLB: a node for each object, and below it a node for each window, whose cluster's mesh they share."""

import json
import re
import struct
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from muntin.facade.build import Built
from muntin.facade.formats.writer import Writer, by_material
from muntin.facade.model import Material, Part, Surface, to_linear
from muntin.facade.place import FROM_Y_UP
from muntin.facade.textures import Texture
from muntin.files.errors import require

POINTS, INDICES = 34962, 34963


class GLBWriter(Writer):
    suffix = ".glb"

    def begin(self) -> None:
        self.binary, self.roots = self.spool(), list[int]()
        self.lists, self.counts = defaultdict[str, Any](self.spool), defaultdict[str, int](int)
        self.materials, self.images, self.meshes = dict[Material, int](), dict[Texture, int](), dict[int, int | None]()

    def add(self, built: Built) -> None:
        below = defaultdict[Part | None, list[int]](list)
        for cluster, shape in built.shapes.items():
            if cluster not in self.meshes:
                self.meshes[cluster] = self._mesh(f"cluster{cluster}", shape, np.eye(3))
        for part in built.building.parts[::-1]:
            children = below[part][::-1]
            for copy in built.copies[part]:
                turn = FROM_Y_UP @ copy.matrix[:3, :3]
                scale = np.linalg.norm(turn, axis=0)
                placed = {
                    "translation": (FROM_Y_UP @ copy.matrix[:3, 3]).round(7).tolist(),
                    "rotation": Rotation.from_matrix(turn / scale).as_quat().round(9).tolist(),
                    "scale": scale.round(7).tolist(),
                }
                children.append(self._append("nodes", {"name": copy.name, "mesh": self.meshes[copy.cluster]} | placed))
            name = re.sub("[{}]", "", part.id)  # Braces in a name crash trimesh.
            mesh, extras = self._mesh(name, built.shown(part), FROM_Y_UP.T), {} if name == part.id else {"id": part.id}
            node = {
                "name": name,
                "mesh": mesh,
                "children": children or None,
                "extras": extras | part.attributes or None,
            }
            below[part.parent].append(self._append("nodes", node))
        self.roots += below[None]

    def finish(self) -> None:
        place, size = self.model.place.model_dump(), self.binary.tell()
        asset = {"version": "2.0", "generator": "Muntin", "extras": {"place": place}}
        asset |= {"copyright": self.model.credit} if self.model.credit else {}
        head = {"asset": asset, "scene": 0, "scenes": [{"nodes": self.roots}]} | (
            {"buffers": [{"byteLength": size}]} if size else {}
        )
        self.file.seek(20)
        self.write(json.dumps(head)[:-1])
        for name, entries in self.lists.items():
            self.write(f',"{name}":[', entries, "]")
        self.write("}", " " * (-(self.file.tell() + 1) % 4))
        length = self.file.tell() - 20
        require(
            length + size < 2**32 - 28,
            f"{self.path}: over GLB's limit of 4 GiB; split the model, or use other --formats",
        )
        if size:
            self.file.write(struct.pack("<I4s", size, b"BIN"))
            self.write(self.binary)
        whole = self.file.tell()
        self.file.seek(0)
        self.file.write(struct.pack("<4s3I4s", b"glTF", 2, whole, length, b"JSON"))

    def _append(self, name: str, entry: dict[str, Any]) -> int:
        text = json.dumps({key: value for key, value in entry.items() if value is not None}, separators=(",", ":"))
        self.lists[name].write(("," * bool(self.counts[name]) + text).encode())
        self.counts[name] += 1
        return self.counts[name] - 1

    def _view(self, content: bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": self.binary.tell(), "byteLength": len(content), "target": target}
        self.binary.write(content + bytes(-len(content) % 4))
        return self._append("bufferViews", view)

    def _accessor(self, values: np.ndarray) -> int:
        if values.ndim == 1:
            values = values.astype("<u2" if values.max() < 65535 else "<u4")
            about: dict[str, Any] = {"type": "SCALAR", "componentType": 5123 if values.itemsize == 2 else 5125}
        else:
            values = values.astype("<f4")
            about = {
                "type": f"VEC{values.shape[1]}",
                "componentType": 5126,
                "min": values.min(0).tolist(),
                "max": values.max(0).tolist(),
            }
        view = self._view(values.tobytes(), INDICES if values.ndim == 1 else POINTS)
        return self._append("accessors", about | {"bufferView": view, "count": len(values)})

    def _mesh(self, name: str, surfaces: list[Surface], turn: np.ndarray) -> int | None:
        """Without normals, glTF shades each triangle flat."""
        primitives = []
        for surface in by_material(surfaces):
            columns = {"POSITION": surface.mesh.points} | surface.extras
            columns = {key: values if key == "COLOR_0" else values @ turn for key, values in columns.items()}
            columns |= {} if surface.uvs is None else {"TEXCOORD_0": surface.uvs * (1, -1) + (0, 1)}
            primitives.append(
                {
                    "attributes": {key: self._accessor(values) for key, values in columns.items()},
                    "indices": self._accessor(surface.mesh.triangles.ravel()),
                    "material": self._material(surface.material),
                }
            )
        return self._append("meshes", {"name": name, "primitives": primitives}) if primitives else None

    def _material(self, material: Material) -> int:
        if material not in self.materials:
            colour = [*to_linear(material.colour).clip(0, 1).round(5).tolist(), material.opacity]
            paint = {
                "baseColorFactor": colour,
                "metallicFactor": material.metallic,
                "roughnessFactor": material.roughness,
            }
            if texture := material.texture:
                if texture not in self.images:
                    content, suffix = texture.encoded()
                    image = {"bufferView": self._view(content), "mimeType": f"image/{suffix.replace('jpg', 'jpeg')}"}
                    self.images[texture] = self._append("textures", {"source": self._append("images", image)})
                paint["baseColorTexture"] = {"index": self.images[texture]}
            mode = material.alpha or ("BLEND" if material.opacity < 1 else None)
            entry = {
                "name": material.name,
                "pbrMetallicRoughness": paint,
                "doubleSided": material.two_sided,
                "alphaMode": mode,
                "emissiveFactor": material.glow,
            }
            self.materials[material] = self._append("materials", entry)
        return self.materials[material]
