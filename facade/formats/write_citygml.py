"""Writing CityGML 2.0. A CityGML input keeps all that it holds, and gains LoD3 surfaces where it has windows."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from lxml import etree

from muntin.facade.build import Built
from muntin.facade.formats.city import Roles, seen_shapes
from muntin.facade.formats.gml import APP, BLDG, CORE, GML, ID, NAMESPACES, ROLES, Element, name_of
from muntin.facade.formats.writer import Names, Writer, lines, moved, xml_text
from muntin.facade.model import Material, Part, Role, Surface
from muntin.files.cache import digest

_DECLARED = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in NAMESPACES.items())
_PARSER = etree.XMLParser(huge_tree=True)
_AFTER_BOUNDARIES = ("lod3", "lod4", "interiorRoom", "consistsOfBuildingPart", "address")


class CityGMLWriter(Writer):
    suffix = ".gml"

    def begin(self) -> None:
        self.native, self.names, self.count, place = self.model.format == "citygml", Names(), 0, self.model.place
        root = etree.Element(f"{CORE}CityModel", **(self.model.raw if self.native else {"nsmap": NAMESPACES}))
        root.text = "\n"
        start, _, self.end = etree.tostring(root, encoding="unicode").rpartition("\n")
        self.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{start}\n')
        self.system = f" srsName={quoteattr(xml_text(place.crs))}" if place.crs else ""
        self.point = " ".join("%.10f" if metres > 1000 else "%.4f" for metres in place.metres) + "\n"
        self.looks: dict[Material, list[str]] = defaultdict(list)
        self.prefix = f"muntin-{digest(self.path.name, self.model.path.stat().st_size if self.native else 0)[:6]}-"
        self.loose: list[Element] = []

    def add(self, built: Built) -> None:
        building, shapes = built.building, seen_shapes(built)
        if self.native:
            member = building.raw
            for address in member.iter(f"{APP}imageURI"):
                if texture := self.model.textures.get(address.text or ""):
                    address.text = self.textures.put(texture)
                    for kind in address.itersiblings(f"{APP}mimeType"):
                        kind.text = _mime(address.text)
        elif building.parts:
            member = _parsed("<core:cityObjectMember/>")
        else:
            return
        features: dict[Part | None, Element] = {None: member}
        for part in building.parts:
            roles = Roles(part)
            elements = {one.role: one.role.raw for one in part.surfaces if one.role and self.native}
            feature = features[part] = (
                part.raw if self.native else self._feature(part, features[part.parent], roles, elements)
            )
            if part in built.surfaces:
                self._add_lod3(built, part, feature, roles, elements, shapes)
            if self.looks:
                after = [
                    child
                    for child in feature
                    if not child.tag.startswith((GML, CORE, APP))
                    and not name_of(child).endswith(("Attribute", "AttributeSet"))
                ]
                feature.insert(feature.index(after[0]) if after else len(feature), self._appearance())
        self.write(etree.tostring(member, encoding="unicode", with_tail=False), "\n")
        while self.loose:
            text = etree.tostring(self.loose.pop(0), encoding="unicode")
            self.write(f"<core:cityObjectMember>{text}</core:cityObjectMember>\n")

    def finish(self) -> None:
        self.write(self.end, "\n")

    def _feature(self, part: Part, parent: Element, roles: Roles, elements: dict[Role, Element]) -> Element:
        """A part from another format, as a child of `parent`."""
        name, levels = self.names(part.id), defaultdict(list)
        for surface in part.surfaces:
            levels[surface.lod[0]].append(surface)
        building = part.kind == "Building" and not part.parent
        inside = part.kind == "BuildingPart" and parent.tag.startswith(BLDG)
        tag = f"bldg:{part.kind}" if building or inside else "gen:GenericCityObject"
        attributes = part.attributes | ({} if building or inside else {"type": part.kind})
        named = "" if name == part.id else f"<gml:name>{escape(xml_text(part.id))}</gml:name>"
        if part.parent and not inside:
            attributes["parent"] = part.parent.id
        feature = _parsed(f'<{tag} gml:id="{name}">{named}{_attributes(attributes)}</{tag}>')
        for lod, surfaces in sorted(levels.items()):
            if not (building or inside) or lod < "2":
                holder = (
                    f"bldg:{'lod1MultiSurface' if lod == '1' else 'lod0FootPrint'}"
                    if building or inside
                    else f"gen:lod{lod}Geometry"
                )
                feature.append(self._multi_surface(holder, [self._polygons(one, one.mesh.points) for one in surfaces]))
                continue
            for role, some in _by_role(roles, surfaces).items():
                element = self._boundary(feature, role, elements)
                element.append(
                    self._multi_surface(
                        f"bldg:lod{lod}MultiSurface", [self._polygons(one, one.mesh.points) for one in some]
                    )
                )
        if inside:
            etree.SubElement(parent, f"{BLDG}consistsOfBuildingPart").append(feature)
        elif not part.parent:
            parent.append(feature)
        else:  # CityGML has no place for it inside its parent.
            self.loose.append(feature)
        return feature

    def _add_lod3(
        self,
        built: Built,
        part: Part,
        feature: Element,
        roles: Roles,
        elements: dict[Role, Element],
        shapes: dict[int, list[Surface]],
    ) -> None:
        for role, surfaces in _by_role(roles, built.surfaces[part]).items():
            members = [self._linked(one) or self._polygons(one, one.mesh.points) for one in surfaces]
            _insert(
                self._boundary(feature, role, elements),
                self._multi_surface("bldg:lod3MultiSurface", members),
                ("lod4", "opening"),
            )
        for copy in built.copies[part]:
            window = _parsed(
                f'<bldg:opening><bldg:Window gml:id="{self.names(copy.name)}">'
                f"{_attributes({'cluster': copy.cluster})}</bldg:Window></bldg:opening>"
            )
            members = [self._polygons(one, moved(one.mesh.points, copy.matrix)) for one in shapes[copy.cluster]]
            window[0].append(self._multi_surface("bldg:lod3MultiSurface", members))
            _insert(elements[copy.role], window, ())

    def _boundary(self, feature: Element, role: Role, elements: dict[Role, Element]) -> Element:
        if role not in elements:
            attributes = dict(role.attributes) | ({} if role.kind in ROLES else {"type": role.kind})
            kind, name = (
                role.kind if role.kind in ROLES else "WallSurface",
                self.names(str(attributes.pop("id", "")) or self._id()),
            )
            holder = _parsed(
                f'<bldg:boundedBy><bldg:{kind} gml:id="{name}">{_attributes(attributes)}</bldg:{kind}></bldg:boundedBy>'
            )
            _insert(feature, holder, _AFTER_BOUNDARIES)
            elements[role] = holder[0]
        return elements[role]

    def _id(self) -> str:
        self.count += 1
        return f"{self.prefix}{self.count}"

    def _linked(self, surface: Surface) -> str:
        """A link to the input's own polygon, where that is unchanged."""
        if not (self.native and surface.raw is not None and surface.raw.tag == f"{GML}Polygon"):
            return ""
        surface.raw.set(ID, surface.raw.get(ID) or self._id())
        return f"<gml:surfaceMember xlink:href={quoteattr('#' + surface.raw.get(ID))}/>"

    def _polygons(self, surface: Surface, points: np.ndarray) -> str:
        """A surface's polygons at these points, as members. Their look is noted for the feature's appearance."""
        written, text, look = (
            lines(self.point, self.model.place.to_file(points)).splitlines(),
            [],
            self.looks[surface.material],
        )
        uvs = None if surface.uvs is None else lines("%.6f %.6f\n", surface.uvs).splitlines()
        for face in surface.mesh.polygons:
            name, rings, mapped = self._id(), "", ""
            for number, ring in enumerate(face):
                side, closed, own = "interior" if number else "exterior", [*ring, ring[0]], f"{name}-{number}"
                rings += f"<gml:{side}><gml:LinearRing{f' gml:id={own!r}' if uvs else ''}><gml:posList>"
                rings += f"{' '.join([written[i] for i in closed])}</gml:posList></gml:LinearRing></gml:{side}>"
                if uvs:
                    places = " ".join([uvs[i] for i in closed])
                    mapped += f'<app:textureCoordinates ring="#{own}">{places}</app:textureCoordinates>'
            text.append(f'<gml:surfaceMember><gml:Polygon gml:id="{name}">{rings}</gml:Polygon></gml:surfaceMember>\n')
            textured = f'<app:target uri="#{name}"><app:TexCoordList>{mapped}</app:TexCoordList></app:target>\n'
            look.append(textured if uvs else f"<app:target>#{name}</app:target>")
        return "".join(text)

    def _multi_surface(self, tag: str, members: Iterable[str]) -> Element:
        return _parsed(
            f'<{tag}><gml:MultiSurface{self.system} srsDimension="3">\n{"".join(members)}</gml:MultiSurface></{tag}>'
        )

    def _appearance(self) -> Element:
        """The looks that were noted since the last call."""
        text = f"<app:appearance><app:Appearance><app:theme>{escape(xml_text(self.model.theme))}</app:theme>"
        for material, targets in self.looks.items():
            if material.texture:
                name, kind = self.textures.put(material.texture), "ParameterizedTexture"
                head = (
                    f"<app:imageURI>{escape(xml_text(name))}</app:imageURI><app:mimeType>{_mime(name)}</app:mimeType>"
                )
                head += "<app:wrapMode>wrap</app:wrapMode>"
            else:
                colour, kind = lines("%.4f ", np.array(material.colour)).strip(), "X3DMaterial"
                head = f"<app:diffuseColor>{colour}</app:diffuseColor>"
            text += (
                f"<app:surfaceDataMember><app:{kind}>{head}{''.join(targets)}</app:{kind}></app:surfaceDataMember>\n"
            )
        self.looks.clear()
        return _parsed(f"{text}</app:Appearance></app:appearance>")


def _parsed(text: str) -> Element:
    return etree.fromstring(f"<root {_DECLARED}>{text}</root>", _PARSER)[0]


def _mime(name: str) -> str:
    return "image/png" if name.endswith("png") else "image/jpeg"


def _by_role(roles: Roles, surfaces: Iterable[Surface]) -> dict[Role, list[Surface]]:
    found = defaultdict(list)
    for surface in surfaces:
        for role, some in roles.split(surface):
            found[role or roles.wall].append(some)
    return found


def _insert(parent: Element, child: Element, before: tuple[str, ...]) -> None:
    """Put a child where the schema wants it: before those of these names, and before any extension's."""
    later = None
    for other in reversed(parent):
        if other.tag.startswith("{http://www.opengis.net/") and not name_of(other).startswith(before):
            break
        later = other
    parent.append(child) if later is None else later.addprevious(child)


def _attributes(attributes: dict[str, Any]) -> str:
    """As generic attributes. What is neither a number nor text is kept as JSON."""
    text = ""
    for name, value in attributes.items():
        if value is None:
            continue
        kind = {int: "int", float: "double"}.get(type(value), "string")
        value = escape(xml_text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)))
        text += f"<gen:{kind}Attribute name={quoteattr(xml_text(name))}>"
        text += f"<gen:value>{value}</gen:value></gen:{kind}Attribute>"
    return text
