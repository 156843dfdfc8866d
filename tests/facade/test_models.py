import json
from pathlib import Path

import collada
import numpy as np
import pyproj
import pytest
import trimesh
from lxml import etree

from muntin.facade.facade import facade
from muntin.facade.inputs import open_model
from muntin.facade.scene import Scene
from muntin.facade.walls import walls_of

CORNER = np.array([390_000.0, 5_819_000.0, 34.0])
Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def glb(street, folder, houses=1):
    """From trimesh, with the map's coordinates in a node's transform."""
    folder.mkdir()
    scene, picture = trimesh.Scene(), trimesh.visual.material.Image.open(folder / street.atlas(folder))
    for number in range(houses):
        for side, (_, points, uvs) in enumerate(street.house(number)):
            look = None if uvs is None else trimesh.visual.TextureVisuals(uvs, image=picture)
            mesh = trimesh.Trimesh(points @ Y_UP, [(0, 1, 2), (0, 2, 3)], visual=look)
            scene.add_geometry(
                mesh, f"house{number}-{side}", transform=trimesh.transformations.translation_matrix(CORNER @ Y_UP)
            )
    scene.export(folder / "town.glb")
    return folder / "town.glb"


def window_centres(folder):
    """The centre of each window's glass in every output, in the input's coordinates, by an independent reader."""
    place, found = Scene.load(folder / "town.scene.json").place, {}
    scene = trimesh.load_scene(folder / "town.glb")
    placed = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
    glass = [
        trimesh.transform_points(mesh.vertices, at)
        for mesh, at in placed
        if mesh.visual.material.name.endswith("glass")
    ]
    found["glb"] = [points @ Y_UP.T + place.origin for points in glass]

    document = collada.Collada(str(folder / "town.dae"))
    assert (document.assetInfo.upaxis, document.assetInfo.unitmeter) == ("Z_UP", 1) and document.nodes
    parts = [part for geometry in document.scene.objects("geometry") for part in geometry.primitives()]
    found["dae"] = [part.vertex + np.array(place.origin) for part in parts if part.material.name.endswith("glass")]

    text = (folder / "town.obj").read_text()
    runs = [run for run in text.split("usemtl ")[1:] if run.split()[0].endswith("glass")]
    points = [np.array([line.split()[1:] for line in run.splitlines() if line[:2] == "v "], float) for run in runs]
    found["obj"] = [(some @ Y_UP.T if "y up" in text[:40] else some) + place.origin for some in points]

    city = json.loads((folder / "town.city.json").read_text())
    points, found["cityjson"] = (
        np.array(city["vertices"]) * city["transform"]["scale"] + city["transform"]["translate"],
        [],
    )
    for geometry in (
        one for entry in city["CityObjects"].values() for one in entry.get("geometry", []) if one["lod"] == "3"
    ):
        for number, surface in enumerate(geometry["semantics"]["surfaces"]):
            faces = zip(geometry["boundaries"], geometry["semantics"]["values"], strict=True)
            if surface["type"] == "Window":
                found["cityjson"].append(points[[i for face, meaning in faces if meaning == number for i in face[0]]])

    windows = etree.parse(folder / "town.gml").iter("{*}Window")
    found["citygml"] = [
        np.array(" ".join(one.text for one in window.iter("{*}posList")).split(), float).reshape(-1, 3)
        for window in windows
    ]
    return {name: np.array([(points.min(0) + points.max(0)) / 2 for points in some]) for name, some in found.items()}


def off(found, truth):
    return np.linalg.norm(found[:, None] - truth, axis=2).min(0).max()


@pytest.mark.parametrize("kind", ["citygml", "cityjson", "obj", "glb"])
def test_windows_return_to_their_places_in_every_format(muntin, street, linked, khronos, tmp_path, capsys, kind):
    source = glb(street, tmp_path / "in", 2) if kind == "glb" else getattr(street, kind)(tmp_path / "in", 2)
    muntin("facade", source, "--formats", "all", "--out", "out")
    said = capsys.readouterr().out
    assert "24 windows" in said and "4 with no texture, 3 with windows, 1 hidden by a neighbour" in said
    assert "40 pixels a metre" in said
    truth = np.vstack([street.centres(0), street.centres(1)]) + CORNER + 0.1 * street.back
    for name, centres in window_centres(tmp_path / "out").items():
        assert len(centres) == 24 and off(centres, truth) < 0.25, name
    linked("out")
    khronos("out/town.glb")

    muntin("facade", "out/town.scene.json", "--formats", "all", "--out", "again")
    for name in ("town.glb", "town.obj", "town.gml", "town.city.json", "windows.csv"):
        assert Path("again", name).read_bytes() == Path("out", name).read_bytes()


@pytest.mark.parametrize("kind", ["citygml", "obj"])
def test_a_closed_building_stays_closed(muntin, street, tmp_path, kind):
    muntin("facade", getattr(street, kind)(tmp_path / "in"), "--out", "out")
    parts = [
        mesh
        for mesh in trimesh.load_scene("out/town.glb").geometry.values()
        if "cluster" not in mesh.visual.material.name
    ]
    shell = trimesh.Trimesh(
        *trimesh.util.append_faces([mesh.vertices for mesh in parts], [mesh.faces for mesh in parts])
    )
    pockets = street.size[0] ** 2 * street.size[1] - shell.volume
    assert shell.is_volume and pockets == pytest.approx(16 * 1.2 * 1.9 * 0.174, rel=0.25)


def test_citygml_keeps_all_that_it_held(muntin, street, tmp_path, capsys):
    source = street.citygml(tmp_path / "in")
    muntin("facade", source, "--formats", "citygml,cityjson", "--out", "out")
    before, after = etree.parse(source, etree.XMLParser(recover=True)), etree.parse("out/town.gml")
    for path in ("//*[local-name() = 'lod2MultiSurface']//text()", "//*[local-name() = 'function']/text()"):
        assert before.xpath(path) == after.xpath(path) != []
    (building,) = after.iter("{*}Building")
    assert [etree.QName(child).localname for child in building] == ["appearance"] * 2 + ["function"] + [
        "boundedBy"
    ] * 6 + ["heated"]
    front = next(after.iter("{*}WallSurface"))
    assert [etree.QName(child).localname for child in front] == ["lod2MultiSurface", "lod3MultiSurface"] + [
        "opening"
    ] * 8
    city = json.loads(Path("out/town.city.json").read_text())
    assert city["metadata"]["referenceSystem"].endswith("/25833")
    assert city["CityObjects"]["house0"]["attributes"] == {"function": "shop & <home>", "heated": "yes"}
    assert [geometry["lod"] for geometry in city["CityObjects"]["house0"]["geometry"]] == ["2", "3"]
    muntin("facade", "out/town.gml", "--formats", "citygml", "--out", "twice")
    assert (
        len(list(etree.parse("twice/town.gml").iter("{*}Window"))) == 16
        and "already detailed" in capsys.readouterr().out
    )


def test_cityjson_keeps_all_that_it_held(muntin, street, tmp_path):
    source = street.cityjson(tmp_path / "in")
    muntin("facade", source, "--formats", "cityjson,citygml", "--out", "out")
    before, after = json.loads(source.read_text()), json.loads(Path("out/town.city.json").read_text())
    assert after["CityObjects"]["{0}"]["geometry"].pop()["lod"] == "3"
    assert all(after[key] == before[key] for key in ("CityObjects", "metadata", "transform"))
    assert after["vertices"][:24] == before["vertices"]
    house, part = next(open_model(Path("out/town.gml"), None, 1).buildings()).parts
    assert (house.attributes, part.attributes["name"], part.parent) == ({"function": "shop & <home>"}, "{0}", house)


@pytest.mark.parametrize(
    ("code", "north_first"), [(6697, True), (4979, False), (6677, True), (6677, False), (2263, False)]
)
def test_degrees_feet_and_axis_orders_become_metres(street, tmp_path, code, north_first):
    longitude, latitude = (-74, 40.7) if code == 2263 else (139.8, 35.6) if code != 4979 else (13.4, 52.5)
    system = pyproj.CRS(code).to_2d()
    local = f"+proj=aeqd +lat_0={latitude} +lon_0={longitude} +ellps=GRS80"
    project = pyproj.Transformer.from_crs(
        local, system.sub_crs_list[0] if system.is_compound else system, always_xy=True
    ).transform

    def place(points):
        return np.c_[
            np.array(project(*points.T[:2])).T[:, :: -1 if north_first else 1],
            points[:, 2] / (0.3048 if code == 2263 else 1),
        ]

    source = street.citygml(tmp_path / "in", crs=f"http://www.opengis.net/def/crs/EPSG/0/{code}", place=place)
    (scene,) = facade(str(source), out="out", formats="all").values()
    assert scene.walls[0].size == pytest.approx(street.size, abs=0.02) and scene.walls[0].right == pytest.approx(
        street.right, abs=0.01
    )
    centres, truth = window_centres(tmp_path / "out"), scene.place.to_local(place(street.centres() + 0.1 * street.back))
    assert all(off(scene.place.to_local(centres[name]), truth) < 0.25 for name in ("cityjson", "citygml"))


def test_an_obj_with_y_up_in_centimetres(refused, street, tmp_path):
    source = street.obj(tmp_path / "in", place=lambda points: points @ Y_UP * 100)
    assert "give its --unit" in refused("facade", source)
    (scene,) = facade(str(source), out="out", formats="all", unit=0.01).values()
    assert (scene.source.up, scene.place.origin) == ("y", (0, 0, 0))
    assert off(window_centres(tmp_path / "out")["obj"], street.centres() + 0.1 * street.back) < 0.25


@pytest.mark.parametrize("sides", ["inward", "both"])
def test_an_obj_with_inward_or_two_sided_faces(muntin, refused, street, tmp_path, sides):
    source, text = street.obj(tmp_path / "in"), ""
    for line in source.read_text().splitlines():
        turned = f"f {' '.join(line.split()[:0:-1])}\n" * line.startswith("f ")
        text += turned + f"{line}\n" * (sides == "both" or not turned)
    source.write_text(text)
    muntin("facade", source, "--formats", "all", "--out", "out")
    centres = window_centres(tmp_path / "out")["glb"]
    assert len(centres) == 16 and off(centres, street.centres() + CORNER + 0.1 * street.back) < 0.2
    meshes = trimesh.load_scene("out/town.glb").geometry.values()
    (walls,) = (mesh for mesh in meshes if mesh.visual.material.name == "wall")
    origin = Scene.load("out/town.scene.json").place.origin
    on_face = (street.centres() + CORNER - origin) @ Y_UP
    assert trimesh.proximity.closest_point_naive(walls, on_face)[1].min() > 0.1
    assert all("facade wrote it" in refused("facade", f"out/town.{kind}") for kind in ("obj", "glb"))


def test_a_wall_with_no_texture_passes_through(muntin, street, khronos, tmp_path, capsys):
    source = street.cityjson(tmp_path / "in")
    (tmp_path / "in/my textures/atlas.png").write_text("not a picture")
    muntin("facade", source, "--formats", "all", "--out", "out")
    said = capsys.readouterr().out
    assert "4 with no texture" in said and "my textures/atlas.png" in said and not list(Path("out").glob("*_textures"))
    assert (
        json.loads(Path("out/town.city.json").read_text())["CityObjects"]
        == json.loads(source.read_text())["CityObjects"]
    )
    khronos("out/town.glb")


def test_a_walls_boxes_can_be_corrected(muntin, street, tmp_path):
    source = street.citygml(tmp_path / "in")
    muntin("facade", source.parent, "--out", "out")
    path = Path("out/boxes/town-wall1.xml")
    assert path.with_suffix(".jpg").is_file()
    path.write_text(path.read_text().rpartition("<object>")[0] + "</annotation>")
    assert len(facade(str(source), out="out", boxes="out/boxes")["town"].instances) == 15


def test_a_scene_needs_its_own_model(muntin, refused, street, tmp_path):
    source = street.citygml(tmp_path / "in")
    muntin("facade", source, "--out", "out")
    before = Path("out/town.glb").read_bytes()
    street.citygml(tmp_path / "in", place=lambda points: points + CORNER + 5)
    assert "no longer has its wall town-wall1" in refused("facade", "out", "--out", "out")
    source.unlink()
    assert "is missing" in refused("facade", "out", "--out", "out")
    assert Path("out/town.glb").read_bytes() == before and not list(Path("out").glob(".*"))


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        ("citygml", "</CityModel>", "", "not readable as XML"),
        ("citygml", "citygml/2.0", "citygml/3.0", "not CityGML 2.0"),
        ("citygml", "<CityModel", '<!DOCTYPE a [<!ENTITY b "c">]><CityModel', "DOCTYPE"),
        ("citygml", "<gml:posList>", "<gml:posList>7 ", "not of 3D points"),
        ("citygml", "<gml:posList>", "<gml:posList>a b c ", "damaged"),
        ("cityjson", '"1.1"', '"1.0"', "upgrade it"),
        ("cityjson", "[0, 1, 2, 3]]", "[0, 1, 2, 999]]", "damaged"),
        ("cityjson", '"transform"', '"other"', "'transform'"),
        ("obj", "f -4 -3", "f 999 -3", "that the file lacks"),
        ("obj", "\nv ", "\nv x", "line 3"),
    ],
)
def test_a_damaged_model_is_refused(refused, street, tmp_path, kind, old, new, cause):
    source = getattr(street, kind)(tmp_path / "in")
    source.write_text(source.read_text().replace(old, new, 1))
    message = refused("facade", source, "--out", "out")
    assert source.name in message and cause in message and not Path("out").exists()


def test_the_input_is_never_overwritten(refused, street, tmp_path):
    assert "would be overwritten" in refused("facade", street.obj(tmp_path), "--formats", "obj", "--out", tmp_path)


@pytest.mark.parametrize("kind", ["photo", "citygml", "cityjson", "obj"])
def test_cityjson_meets_the_official_schema(muntin, street, samples, cityjson_schema, tmp_path, kind):
    source = street.photo("town.jpg") if kind == "photo" else getattr(street, kind)(tmp_path / "in")
    muntin("facade", source, "--formats", "cityjson", "--out", "out")
    cityjson_schema.validate(json.loads(Path("out/town.city.json").read_text()))


@pytest.mark.parametrize(
    ("name", "windows", "density"),
    [
        ("berlin/export.gml", (400, 700), 14),
        pytest.param("berlin/export.glb", (400, 700), 14, marks=pytest.mark.thorough),
        pytest.param("plateau_tokyo/53392642_bldg_6697_op2.gml", (0, 40), 5, marks=pytest.mark.thorough),
        ("rotterdam/rotterdam_one.json", (0, 40), None),
        ("rotterdam/rotterdam_subset.json", (0, 40), None),
    ],
)
def test_real_models(real_data, linked, khronos, cityjson_schema, name, windows, density):
    (scene,) = facade(str(real_data / "models" / name), out="out", formats="all").values()
    assert windows[0] <= len(scene.instances) <= windows[1]
    assert not density or round(np.median([wall.pixels_a_metre for wall in scene.walls if wall.pixels])) == density
    linked("out", textures=bool(density))
    khronos(*Path("out").glob("*.glb"))
    city = json.loads(next(Path("out").glob("*.city.json")).read_text())
    # The schema is slow on a large file, so it gets the smallest object that has windows, or else the first.
    objects = sorted(city["CityObjects"].items(), key=lambda entry: ("Window" not in str(entry), len(str(entry))))
    few = {"CityObjects": dict(objects[:1]), "vertices": city["vertices"][:50]}
    cityjson_schema.validate(city | few | {"appearance": city["appearance"] | {"vertices-texture": []}})


@pytest.mark.parametrize("kind", ["citygml", "cityjson", "obj"])
def test_any_damage_to_a_model_is_survived_or_named(fuzz, street, tmp_path, kind):
    def read(path):
        model = open_model(path, None, 1)
        return [wall.size for building in model.buildings() for wall in walls_of(building, model)]

    fuzz(getattr(street, kind)(tmp_path / "in"), read)
