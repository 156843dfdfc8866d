import json
import os
import shutil
import subprocess
from pathlib import Path
from random import Random

import jsonschema
import numpy as np
import pytest
from lxml import etree
from PIL import Image

from muntin.grammar.render_facade import render_facade
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window

T_WINDOW, SASH = Structure(2, 2, 0.3, 1, False), Structure(2, 1, 0.5, 1, False)
PIXELS_A_METRE = 40
CORNER = np.array([390_000.0, 5_819_000.0, 34.0])


class Street:
    """A rendered wall of eight T-windows, as a photo and on houses in city formats."""

    def __init__(self):
        self.pixels, self.boxes = self.wall([[T_WINDOW] * 4] * 2)
        self.size = np.array(self.pixels.shape[1::-1]) / PIXELS_A_METRE
        turn = np.radians(25)
        self.right, self.back = np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0]])

    @staticmethod
    def wall(structures, seed=3):
        windows = [[Window.from_structure(structure, 1.2, 1.9) for structure in row] for row in structures]
        return render_facade(Random(seed), windows, PIXELS_A_METRE)

    def photo(self, path="wall.jpg"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.pixels).save(path, quality=95)
        return Path(path)

    def centres(self, house=0):
        """Of the windows on a house's front, from `CORNER`."""
        x, y = ((self.boxes[:, :2] + self.boxes[:, 2:]) / 2 / PIXELS_A_METRE).T
        return np.outer(x + house * self.size[0], self.right) + np.outer(self.size[1] - y, (0, 0, 1))

    def house(self, number=0):
        """Each face's role, its corners from `CORNER`, and its UVs. The front and the right side show the wall."""
        axes = np.array([self.right * self.size[0], self.back * self.size[0], (0, 0, self.size[1])])
        faces = {
            "000 100 101 001": "Wall",
            "100 110 111 101": "Wall",
            "110 010 011 111": "Wall",
            "010 000 001 011": "Wall",
            "001 101 111 011": "Roof",
            "000 010 110 100": "Ground",
        }
        lying = np.array([(1, 0), (1, 1), (0.5, 1), (0.5, 0)])
        for place, (corners, role) in enumerate(faces.items()):
            unit = np.array([[int(digit) for digit in corner] for corner in corners.split()]) + (number, 0, 0)
            yield f"{role}Surface", unit @ axes, lying if place < 2 else None

    def atlas(self, folder):
        """The wall lies on its side, in the right half."""
        (folder / "my textures").mkdir(parents=True, exist_ok=True)
        lying = np.rot90(self.pixels, -1)[::-1, ::-1]
        Image.fromarray(np.hstack([np.zeros_like(lying), lying])).save(folder / "my textures/atlas.png")
        return "my textures/atlas.png"

    def citygml(self, folder, houses=1, crs="urn:ogc:def:crs:EPSG::25833", place=lambda points: points + CORNER):
        members, texture = "", self.atlas(folder)
        for number in range(houses):
            surfaces = targets = ""
            for side, (role, points, uvs) in enumerate(self.house(number)):
                name = f"h{number}s{side}"
                surfaces += (
                    f'<b:boundedBy><b:{role} gml:id="{name}"><b:lod2MultiSurface><gml:MultiSurface srsName="{crs}">'
                    f'<gml:surfaceMember><gml:Polygon gml:id="{name}p"><gml:exterior><gml:LinearRing gml:id="{name}r">'
                    f"<gml:posList>{closed(place(points))}</gml:posList></gml:LinearRing></gml:exterior></gml:Polygon>"
                    f"</gml:surfaceMember></gml:MultiSurface></b:lod2MultiSurface></b:{role}></b:boundedBy>"
                )
                if uvs is not None:
                    targets += (
                        f'<a:target uri="#{name}p"><a:TexCoordList><a:textureCoordinates ring="#{name}r">{closed(uvs)}'
                        "</a:textureCoordinates></a:TexCoordList></a:target>"
                    )
            members += (
                f'<cityObjectMember><b:Building gml:id="house{number}"><a:appearance><a:Appearance><a:theme>photo'
                f"</a:theme><a:surfaceDataMember><a:ParameterizedTexture><a:imageURI>{texture}</a:imageURI>{targets}"
                "</a:ParameterizedTexture></a:surfaceDataMember></a:Appearance></a:appearance>"
                f"<b:function>shop &amp; &lt;home&gt;</b:function>{surfaces}<ade:heated>yes</ade:heated></b:Building>"
                "</cityObjectMember>\n"
            )
        ogc = "http://www.opengis.net"
        (folder / "town.gml").write_text(
            f'<CityModel xmlns="{ogc}/citygml/2.0" xmlns:gml="{ogc}/gml" xmlns:b="{ogc}/citygml/building/2.0" '
            f'xmlns:a="{ogc}/citygml/appearance/2.0">\n{members}</CityModel>'
        )
        return folder / "town.gml"

    def cityjson(self, folder, houses=1):
        objects, points, uvs = {}, [], []
        for number in range(houses):
            faces, start = list(self.house(number)), len(points)
            points += (np.concatenate([corners for _, corners, _ in faces]) * 1000).round().astype(int).tolist()
            uvs = faces[0][2].tolist()
            solid = {
                "type": "Solid",
                "lod": "2.2",
                "boundaries": [[[list(range(start + 4 * side, start + 4 * side + 4))] for side in range(6)]],
                "semantics": {"surfaces": [{"type": role} for role, _, _ in faces], "values": [list(range(6))]},
                "texture": {"photo": {"values": [[[[0, 0, 1, 2, 3]]] * 2 + [[[None]]] * 4]}},
            }
            about = {"function": "shop & <home>"}
            objects[f"house{number}"] = {"type": "Building", "attributes": about, "children": [f"{{{number}}}"]}
            objects[f"{{{number}}}"] = {"type": "BuildingPart", "parents": [f"house{number}"], "geometry": [solid]}
        document = {
            "type": "CityJSON",
            "version": "1.1",
            "metadata": {"referenceSystem": "https://www.opengis.net/def/crs/EPSG/0/25833"},
            "transform": {"scale": [0.001] * 3, "translate": CORNER.tolist()},
            "CityObjects": objects,
            "vertices": points,
            "appearance": {"textures": [{"type": "PNG", "image": self.atlas(folder)}], "vertices-texture": uvs},
        }
        (folder / "town.city.json").write_text(json.dumps(document))
        return folder / "town.city.json"

    def obj(self, folder, houses=1, place=lambda points: points + CORNER):
        texture, text = self.atlas(folder).replace("/", "\\").upper(), "mtllib town.mtl\n"
        (folder / "town.mtl").write_text(f"newmtl wall\nmap_Kd -s 1 1 1 {texture}\nnewmtl bare\nKd 0.5 0.4 0.3\n")
        for number in range(houses):
            text += f"o house{number}\n"
            for _, points, uvs in self.house(number):
                text += "".join(f"v {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in place(points))
                if uvs is None:
                    text += "usemtl bare\nf -4 -3 -2 -1\n"
                else:
                    text += "".join(f"vt {u} {v}\n" for u, v in uvs) + "usemtl wall\nf -4/-4 -3/-3 -2/-2 -1/-1\n"
        (folder / "town.obj").write_text(text)
        return folder / "town.obj"


def closed(ring):
    return " ".join(map(repr, np.vstack([ring, ring[:1]]).ravel().tolist()))


@pytest.fixture(scope="session")
def street():
    return Street()


@pytest.fixture(scope="session")
def khronos():
    """Asserts that the Khronos validator finds no error in GLB files."""
    if not shutil.which("node") or not Path(os.environ.get("NODE_PATH", ""), "gltf-validator").is_dir():
        pytest.skip("NODE_PATH has no gltf-validator")
    script = (
        "Promise.all(process.argv.slice(1).map(path => require('gltf-validator').validateBytes(new Uint8Array("
        "require('fs').readFileSync(path))))).then(all => console.log(JSON.stringify(all.map(one => one.issues))))"
    )

    def validate(*paths):
        reports = json.loads(subprocess.check_output(["node", "-e", script, *map(str, paths)]))
        assert len(reports) == len(paths) > 0
        assert [message for report in reports for message in report["messages"] if message["severity"] == 0] == []

    return validate


@pytest.fixture(scope="session")
def cityjson_schema(real_data):
    return jsonschema.Draft7Validator(json.loads((real_data / "models/cityjson-2.0.schema.json").read_text()))


@pytest.fixture(scope="session")
def linked():
    """Asserts that every index and reference in a folder's CityJSON, CityGML, COLLADA and OBJ points at something."""

    def flat(nested, depth):
        return nested if depth == 0 else [leaf for branch in nested for leaf in flat(branch, depth - 1)]

    def cityjson(path, textures):
        document = json.loads(path.read_text())
        objects, looks = document["CityObjects"], document["appearance"]
        assert not textures or all((path.parent / texture["image"]).is_file() for texture in looks["textures"])
        for name, entry in objects.items():
            assert all(name in objects[child]["parents"] for child in entry.get("children", []))
            assert all(name in objects[parent]["children"] for parent in entry.get("parents", []))
            for geometry in entry.get("geometry", []):
                depth = geometry["type"] == "Solid"
                faces = flat(geometry["boundaries"], depth)
                assert 0 <= min(flat(faces, 2)) <= max(flat(faces, 2)) < len(document["vertices"])
                if semantics := geometry.get("semantics"):
                    surfaces, values = semantics["surfaces"], flat(semantics["values"], depth)
                    assert len(values) == len(faces) and set(values) <= {None, *range(len(surfaces))}
                    for place, surface in enumerate(surfaces):
                        assert "parent" not in surface or place in surfaces[surface["parent"]]["children"]
                for theme in geometry.get("material", {}).values():
                    values = flat(theme["values"], depth)
                    assert len(values) == len(faces) and set(values) <= {None, *range(len(looks["materials"]))}
                for theme in geometry.get("texture", {}).values():
                    for face, mapped in zip(faces, flat(theme["values"], depth), strict=True):
                        for ring, (texture, *uvs) in zip(face, mapped, strict=True):
                            assert texture is None or (texture < len(looks["textures"]) and len(uvs) == len(ring))
                            assert max(uvs, default=-1) < len(looks["vertices-texture"])

    def xml(path, textures):
        tree = etree.parse(path)
        ids = tree.xpath("//@*[local-name() = 'id']")
        links = tree.xpath("//@*[starts-with(., '#')] | //*[local-name() = 'target']/text()[starts-with(., '#')]")
        assert len(set(ids)) == len(ids) and links and {link[1:] for link in links} <= set(ids)
        files = tree.xpath("//*[local-name() = 'imageURI']/text() | //*[local-name() = 'image']/*/text()")
        assert not textures or all((path.parent / name).is_file() for name in files)

    def obj(path, textures):
        words, library = (
            [line.split() for line in file.read_text().splitlines() if line]
            for file in (path, path.with_suffix(".mtl"))
        )
        counts = [sum(line[0] == key for line in words) for key in ("v", "vt")]
        for corner in (corner for line in words if line[0] == "f" for corner in line[1:]):
            assert all(0 < int(index) <= count for index, count in zip(corner.split("/"), counts, strict=False))
        assert {line[1] for line in words if line[0] == "usemtl"} <= {
            line[1] for line in library if line[0] == "newmtl"
        }
        assert all((path.parent / line[1]).is_file() for line in library if line[0] == "map_Kd")

    def check(folder, textures=True):
        for pattern, test in {"*.city.json": cityjson, "*.gml": xml, "*.dae": xml, "*.obj": obj}.items():
            (path,) = Path(folder).glob(pattern)
            test(path, textures)

    return check
