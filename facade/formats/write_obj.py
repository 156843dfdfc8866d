"""Writing OBJ and its MTL file. OBJ has no instances, so each window is a group with its own triangles."""

from collections.abc import Iterable

import numpy as np

from muntin.facade.build import Built
from muntin.facade.formats.writer import Names, Writer, by_material, lines, moved
from muntin.facade.model import Material, Surface
from muntin.facade.place import FROM_Y_UP


class OBJWriter(Writer):
    suffix = ".obj"

    def begin(self) -> None:
        self.library, self.names = self.open(self.path.with_suffix(".mtl")), Names()
        self.materials, self.points, self.uvs = dict[Material, str](), 1, 1
        self.turn = FROM_Y_UP.T if self.model.up == "y" else np.eye(3)
        self.write(f"# Muntin: metres, {self.model.up} up\n# place {self.model.place.model_dump_json()}\n")
        self.write(f"mtllib {self.path.with_suffix('.mtl').name}\n")

    def add(self, built: Built) -> None:
        shapes = {cluster: by_material(shape) for cluster, shape in built.shapes.items()}
        for part in built.building.parts:
            name = " ".join(part.id.split()).rstrip("\\")
            self._group(f"o {name}\ng {name}", by_material(built.shown(part)), np.eye(4))
            for copy in built.copies[part]:
                self._group(f"g {self.names(copy.name)}", shapes[copy.cluster], copy.matrix)

    def finish(self) -> None:
        self.library.write(b"# Muntin\n")

    def _group(self, heading: str, surfaces: Iterable[Surface], matrix: np.ndarray) -> None:
        self.write(f"{heading}\n")
        for surface in surfaces:
            points, triangles = moved(surface.mesh.points, matrix) @ self.turn, surface.mesh.triangles
            self.write(f"usemtl {self._material(surface.material)}\n", lines("v %.5f %.5f %.5f\n", points))
            if surface.uvs is None:
                self.write(lines("f %d %d %d\n", triangles + self.points))
            else:
                corners = triangles[..., None] + (self.points, self.uvs)
                self.write(lines("vt %.6f %.6f\n", surface.uvs), lines("f %d/%d %d/%d %d/%d\n", corners))
                self.uvs += len(points)
            self.points += len(points)

    def _material(self, material: Material) -> str:
        if material not in self.materials:
            name = self.materials[material] = self.names(material.name)
            text = (
                f"newmtl {name}\nKd {' '.join(f'{value:.4f}' for value in material.colour)}\nd {material.opacity:g}\n"
            )
            text += f"map_Kd {self.textures.put(material.texture)}\n" if material.texture else ""
            self.library.write(f"{text}\n".encode(errors="replace"))
        return self.materials[material]
