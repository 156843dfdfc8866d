"""Writing COLLADA 1.4.1. Each cluster is a library node that its windows instance, which SketchUp makes a component."""

import time
from collections import defaultdict
from typing import IO
from urllib.parse import quote
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from muntin.facade.build import Built
from muntin.facade.formats.writer import Names, Writer, by_material, lines, xml_text
from muntin.facade.model import Material, Surface


class ColladaWriter(Writer):
    suffix = ".dae"

    def begin(self) -> None:
        self.libraries, self.nodes = defaultdict[str, IO[bytes]](self.spool), self.spool()
        self.names, self.materials, self.clusters = Names(), dict[Material, str](), dict[int, str]()
        self.scene = self.names("scene")

    def add(self, built: Built) -> None:
        for cluster, shape in built.shapes.items():
            if cluster not in self.clusters:
                name = self.clusters[cluster] = self.names(f"cluster{cluster}")
                self._put("nodes", f'<node id="{name}" name="{name}">{self._geometries(shape)}</node>')
        for part in built.building.parts:
            text = f'<node id="{self.names(part.id)}" name={quoteattr(xml_text(part.id))}>'
            text += self._geometries(built.shown(part)) + "\n"
            for copy in built.copies[part]:
                name, matrix = self.names(copy.name), lines("%.9g ", copy.matrix.ravel())
                text += f'<node id="{name}" name="{name}"><matrix>{matrix}</matrix>'
                text += f'<instance_node url="#{self.clusters[copy.cluster]}"/></node>\n'
            self.nodes.write(f"{text}</node>\n".encode())

    def finish(self) -> None:
        now, place = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), escape(self.model.place.model_dump_json())
        self.write(
            '<?xml version="1.0" encoding="utf-8"?>\n',
            '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">\n<asset><contributor>',
            f"<authoring_tool>Muntin</authoring_tool><comments>place {place}</comments></contributor>",
            f"<created>{now}</created><modified>{now}</modified>",
            '<unit name="meter" meter="1"/><up_axis>Z_UP</up_axis></asset>\n',
        )
        for name in ("images", "effects", "materials", "geometries", "nodes"):
            if name in self.libraries:
                self.write(f"<library_{name}>\n", self.libraries[name], f"</library_{name}>\n")
        self.write(
            f'<library_visual_scenes><visual_scene id="{self.scene}">\n',
            self.nodes,
            "</visual_scene></library_visual_scenes>\n",
        )
        self.write(f'<scene><instance_visual_scene url="#{self.scene}"/></scene>\n</COLLADA>\n')

    def _put(self, library: str, text: str) -> None:
        self.libraries[library].write(f"{text}\n".encode())

    def _geometries(self, surfaces: list[Surface]) -> str:
        """Add them to the library, and return their instances."""
        instances = ""
        for surface in by_material(surfaces):
            name, points, corners, material = (
                self.names(kind) for kind in ("geometry", "points", "vertices", "symbol")
            )
            text = f'<geometry id="{name}"><mesh>{self._source(points, surface.mesh.points, "XYZ")}'
            inputs, bound = f'<input semantic="VERTEX" source="#{corners}" offset="0"/>', ""
            if surface.uvs is not None:
                text += self._source(uvs := self.names("uvs"), surface.uvs, "ST")
                inputs += f'<input semantic="TEXCOORD" source="#{uvs}" offset="0" set="0"/>'
                bound = '<bind_vertex_input semantic="UV" input_semantic="TEXCOORD" input_set="0"/>'
            text += f'<vertices id="{corners}"><input semantic="POSITION" source="#{points}"/></vertices>'
            text += f'<triangles material="{material}" count="{len(surface.mesh.triangles)}">{inputs}'
            self._put(
                "geometries",
                f"{text}<p>{lines('%d ', surface.mesh.triangles.ravel())}</p></triangles></mesh></geometry>",
            )
            instances += (
                f'<instance_geometry url="#{name}"><bind_material><technique_common>'
                f'<instance_material symbol="{material}" target="#{self._material(surface.material)}">{bound}'
                "</instance_material></technique_common></bind_material></instance_geometry>"
            )
        return instances

    def _source(self, name: str, values: np.ndarray, axes: str) -> str:
        numbers, columns = self.names("numbers"), "".join(f'<param name="{axis}" type="float"/>' for axis in axes)
        return (
            f'<source id="{name}"><float_array id="{numbers}" count="{values.size}">{lines("%.6f ", values.ravel())}'
            f'</float_array><technique_common><accessor source="#{numbers}" count="{len(values)}" stride="{len(axes)}">'
            f"{columns}</accessor></technique_common></source>"
        )

    def _material(self, material: Material) -> str:
        if material not in self.materials:
            name, effect, sampler = self.names(material.name), self.names("effect"), ""
            paint = f"<color>{lines('%.4f ', np.array(material.colour))}1</color>"
            if material.texture:
                image, paint = self.names("image"), '<texture texture="sampler" texcoord="UV"/>'
                address = quote(self.textures.put(material.texture), errors="surrogateescape")
                self._put("images", f'<image id="{image}"><init_from>{address}</init_from></image>')
                sampler = (
                    f'<newparam sid="surface"><surface type="2D"><init_from>{image}</init_from></surface></newparam>'
                    '<newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>'
                )
            clear = f'<transparent opaque="A_ONE"><color>1 1 1 {material.opacity:g}</color></transparent>' * (
                material.opacity < 1
            )
            self._put(
                "effects",
                f'<effect id="{effect}"><profile_COMMON>{sampler}<technique sid="common"><lambert>'
                f"<diffuse>{paint}</diffuse>{clear}</lambert></technique></profile_COMMON></effect>",
            )
            self._put("materials", f'<material id="{name}" name="{name}"><instance_effect url="#{effect}"/></material>')
            self.materials[material] = name
        return self.materials[material]
