import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from muntin.facade.colours import materials
from muntin.facade.eyes import Eyes
from muntin.facade.facade import facade
from muntin.facade.overlay import shown_box
from muntin.facade.photo import straightened
from muntin.facade.scene import Scene
from muntin.files.voc import read_voc
from muntin.grammar.structure import Structure
from muntin.lightning_modules.box_scores import matched

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def boxes_of(table):
    return np.array([[float(row[name]) for name in CORNERS] for row in table], np.float32)


def given(samples, street, boxes=None, names=None):
    boxes = street.boxes if boxes is None else boxes
    samples.voc(
        Path("given/wall.xml"),
        list(zip(names or ["window"] * len(boxes), boxes, strict=True)),
        street.pixels.shape[1::-1],
    )
    return ["--boxes", "given"]


def test_a_photo_becomes_a_wall_with_real_windows(muntin, street, rows):
    muntin("facade", street.photo(), "--out", "out", "--width", street.size[0])
    table = rows("out/windows.csv")
    assert list(table[0]) == ["image", *CORNERS, *"cluster rows cols transom top_cols arch confidence legible".split()]  # noqa: SIM905
    assert matched(boxes_of(table), street.boxes).tolist() == list(range(8))
    read = {
        tuple(row[name] for name in ("image", "cluster", "rows", "cols", "top_cols", "arch", "legible"))
        for row in table
    }
    assert read == {("wall", "1", "2", "2", "1", "0", "1")}
    assert np.array_equal([box for _, box in read_voc(Path("out/boxes/wall.xml")).boxes], boxes_of(table))

    scene = trimesh.load_scene("out/wall.glb")
    assert scene.extents[:2] == pytest.approx(street.size, abs=0.01) and 0.3 <= scene.extents[2] < 0.4
    assert len(scene.geometry) == 1 + 3 and len(scene.graph.nodes_geometry) == 1 + 3 * 8
    for mesh in scene.geometry.values():
        mesh.merge_vertices(merge_tex=True)
        assert mesh.is_volume
    (wall,) = (mesh for mesh in scene.geometry.values() if mesh.visual.material.name == "wall")
    assert wall.euler_number == 2 - 2 * 8
    assert wall.volume == pytest.approx(0.3 * (street.size.prod() - 8 * 1.2 * 1.9), rel=0.05)
    centres = np.array([instance.transform.centre for instance in Scene.load("out/wall.scene.json").instances])
    assert (len(set(centres[:, 0])), len(set(centres[:, 1]))) == (4, 2)


def test_the_scale_follows_the_storeys(street):
    (scene,) = facade(str(street.photo()), out="out", storey_height=4).values()
    upper, lower = (scene.instances[place].transform.centre[1] for place in (0, 4))
    assert upper - lower == pytest.approx(4, abs=0.05)


def test_the_colours_come_from_the_picture(street):
    pixels = street.pixels.copy()
    for x0, y0, x1, y1 in street.boxes.round().astype(int):
        pixels[y0:y1, x0:x1], bar = (150, 40, 30), (x0 + x1) // 2
        pixels[y0 + 4 : y1 - 4, x0 + 4 : bar - 3] = pixels[y0 + 4 : y1 - 4, bar + 3 : x1 - 4] = (20, 50, 90)
    found = materials(Eyes().read(Image.fromarray(pixels), street.boxes.astype(float)), Structure(1, 2), legible=True)
    for colour, painted in ((found.frame, (150, 40, 30)), (found.glass, (20, 50, 90))):
        assert list(bytes.fromhex(colour[1:])) == pytest.approx(painted, abs=14)


@pytest.mark.parametrize("window", [12, 400])
def test_the_detector_finds_small_and_large_windows(street, window):
    scale = window / np.sqrt(1.2 * 1.9 * 40**2)
    pixels = cv2.resize(
        street.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    copies = 14 if scale < 1 else 1  # Wider than a tile.
    shifts = np.arange(copies)[:, None, None] * (pixels.shape[1], 0, pixels.shape[1], 0)
    truth = (street.boxes * scale + shifts).reshape(-1, 4).astype(np.float32)
    found = matched(Eyes().find(np.hstack([pixels] * copies)).astype(np.float32), truth)
    assert (found >= 0).sum() >= 0.9 * max(len(found), len(truth))


def test_a_covered_window_follows_its_cluster_and_another_kind_does_not(muntin, street, samples, rows):
    usual, other = Structure(2, 2, 0.3, 1, False), Structure(1, 3, None, 3, False)
    pixels, boxes = street.wall([[usual] * 4, [usual, usual, other, usual]])
    x0, y0, x1, y1 = boxes[1].astype(int)
    pixels[y0 - 4 : (y0 + y1) // 2, x0 - 4 : x1 + 4] = (60, 90, 50)
    Image.fromarray(pixels).save("wall.png")
    muntin("facade", "wall.png", *given(samples, street, boxes), "--out", "grouped")
    read = [(row["cluster"], row["rows"], row["cols"]) for row in rows("grouped/windows.csv")]
    assert read == [("1", "2", "2")] * 6 + [("2", "1", "3"), ("1", "2", "2")]
    muntin("facade", "wall.png", "--boxes", "given", "--group", "false", "--out", "alone")
    assert len({row["cluster"] for row in rows("alone/windows.csv")}) == 8
    names = ["tall", "Tall", "window", "window"] + ["low"] * 4
    muntin("facade", "wall.png", *given(samples, street, boxes, names), "--group", "names", "--out", "named")
    named = rows("named/windows.csv")
    assert [row["cluster"] for row in named] == list("11234444")
    assert (named[6]["rows"], named[6]["cols"], named[6]["confidence"]) == ("2", "2", "0.75")


@pytest.mark.parametrize("trouble", ["coarse", "dark", "shuttered"])
def test_what_cannot_be_read_is_a_plain_opening(muntin, street, samples, rows, trouble):
    pixels = street.pixels.copy()
    if trouble == "coarse":
        pixels = cv2.resize(
            cv2.resize(pixels, None, fx=0.09, fy=0.09, interpolation=cv2.INTER_AREA), pixels.shape[1::-1]
        )
    elif trouble == "dark":
        pixels = (
            (pixels * 0.01 + np.random.default_rng(0).normal(8, 3, pixels.shape[:2])[..., None])
            .clip(0)
            .astype(np.uint8)
        )
    for x0, y0, x1, y1 in street.boxes.round().astype(int) if trouble == "shuttered" else []:
        pixels[y0:y1, x0:x1], pixels[y0:y1:3, x0 + 2 : x1 - 2] = (70, 110, 80), (45, 75, 55)
    Image.fromarray(pixels).save("wall.png")
    muntin("facade", "wall.png", *given(samples, street), "--out", "out")
    assert all(row["legible"] == "0" and int(row["rows"]) > 0 for row in rows("out/windows.csv"))
    assert {cluster.grammar.border.frame.layout.kind for cluster in Scene.load("out/wall.scene.json").clusters} == {
        "cell"
    }


def test_every_given_box_has_its_row_in_order(muntin, street, samples, rows, capsys):
    boxes = [*street.boxes[::-1].round(), (50, 50, 50, 90), street.boxes[0].round() + 2, (0, 0, 14, 20)]
    muntin("facade", street.photo(), *given(samples, street, boxes), "--out", "out")
    assert np.array_equal(boxes_of(rows("out/windows.csv")), boxes)
    assert [one.transform is None for one in Scene.load("out/wall.scene.json").instances] == [False] * 8 + [
        True,
        True,
        False,
    ]
    assert "or a transform: 2, such as wall-window9" in capsys.readouterr().out


def test_corners_straighten_a_slanted_photo(muntin, street, rows):
    (width, height), lens = street.size, np.array([[700, 0, 400], [0, 700, 300], [0, 0, 1]])
    turn = cv2.Rodrigues(np.array([-0.2, 0.55, 0.03]))[0]
    wall = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (width / 2, height / 2, 0)
    seen = (wall @ turn.T + (0, 0, 15)) @ lens.T
    corners, flat = np.float32(seen[:, :2] / seen[:, 2:]), np.float32((wall[:, :2] - wall[0, :2]) * 40)
    photo = Image.fromarray(cv2.warpPerspective(street.pixels, cv2.getPerspectiveTransform(flat, corners), (800, 600)))
    photo.save("wall.png")
    muntin("facade", "wall.png", "--corners", ",".join(map(str, corners[[2, 0, 3, 1]].ravel())), "--out", "out")
    picture = Image.open("out/boxes/wall.jpg")
    assert picture.width / picture.height == pytest.approx(width / height, rel=0.03)
    assert matched(boxes_of(rows("out/windows.csv")), street.boxes * picture.width / width / 40).tolist() == list(
        range(8)
    )
    for order in ([0, 1, 2, 3], [3, 2, 1, 0], [1, 2, 3, 0]):
        again = np.asarray(straightened(photo, corners[order].astype(float), None, Path()), float)
        assert np.abs(again - np.asarray(picture)).mean() < 4


def test_the_overlay_shows_a_moved_or_added_window_where_it_is_built(muntin, street):
    muntin("facade", street.photo(), "--out", "out")
    scene = Scene.load("out/wall.scene.json")
    (wall,), (cluster,), first = scene.walls, scene.clusters, scene.instances[0]

    def shown(instance):
        return shown_box(instance, cluster, wall.size, wall.pixels)

    assert all(tuple(shown(instance)) == instance.box for instance in scene.instances)
    added = shown(first.model_copy(update={"box": None}))
    assert added == pytest.approx(first.box, abs=6)
    x, y = first.transform.centre
    moved = first.model_copy(update={"transform": first.transform.model_copy(update={"centre": (x + 2, y)})})
    assert shown(moved) == pytest.approx(added + np.array([2, 0, 2, 0]) * wall.pixels[0] / wall.size[0])


def test_an_edit_to_a_cluster_rebuilds_every_copy(muntin, refused, street, rows):
    muntin("facade", street.photo(), "--out", "first")
    muntin("facade", street.photo("other.jpg"), "--out", "first")
    Path("wall.jpg").rename("kept.jpg")
    path = Path("first").rename("out") / "wall.scene.json"
    scene = json.loads(path.read_text())
    (cluster,) = scene["clusters"]
    cluster["materials"]["frame"], cluster["grammar"]["arch"] = "#ff0000", 0.4
    cluster["grammar"]["border"]["frame"]["layout"] = {
        "kind": "columns",
        "sizes": [1, 2, 1],
        "bars": [0.04, 0.04],
        "parts": [{"kind": "cell"}] * 3,
    }
    path.write_text(edited := json.dumps(scene))
    script = "import sys, muntin.cli; muntin.cli.main(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "facade", path, "--out", "out"], check=True)
    read = [(row["image"], row["rows"], row["cols"], row["arch"]) for row in rows("out/windows.csv")]
    assert read == [("other", "2", "2", "0")] * 8 + [("wall", "1", "3", "1")] * 8
    meshes = {mesh.visual.material.name: mesh for mesh in trimesh.load_scene("out/wall.glb").geometry.values()}
    assert meshes["cluster1-frame"].visual.material.baseColorFactor.tolist() == [255, 0, 0, 255]
    assert meshes["cluster1-glass"].body_count == 3

    assert "it has edits" in refused("facade", shutil.copy("kept.jpg", "wall.jpg"), "--out", "out")
    muntin("facade", path, "--out", "copy")
    shutil.rmtree("out")
    muntin("facade", "copy", "--out", "again")
    assert (
        json.loads(edited)["clusters"][0]["materials"]
        == json.loads(Path("again/wall.scene.json").read_text())["clusters"][0]["materials"]
    )
    assert "it has edits" in refused("facade", "wall.jpg", "--out", "again")


def test_corrected_boxes_are_never_replaced(muntin, street, rows):
    muntin("facade", street.photo(), "--out", "out")
    path = Path("out/boxes/wall.xml")
    text = path.read_text()
    path.write_text(corrected := text[: text.rindex("<object>")] + "</annotation>")
    muntin("facade", "wall.jpg", "--out", "out")
    muntin("facade", "wall.jpg", "--boxes", "out/boxes", "--out", "out")
    assert path.read_text() == corrected and len(rows("out/windows.csv")) == 7


def test_a_batch_goes_on_past_bad_files_and_keeps_names_as_text(refused, street, rows):
    for name in ("a/=1+1.jpg", "a/x.jpg", "b/X.png"):
        street.photo(f"in/{name}")
    Image.new("L", (300, 200), 140).save("in/blank.tif")
    Path("in/broken.jpg").write_bytes(b"")
    for _ in range(2):  # The second run must not read what the first wrote.
        assert "1 of 5 inputs; first: in/broken.jpg" in refused("facade", "in", "--out", "in/out")
    assert {path.stem for path in Path("in/out").glob("*.glb")} == {"=1+1", "a_x_jpg", "b_X_png", "blank"}
    assert {row["image"] for row in rows("in/out/windows.csv")} == {"'=1+1", "a_x_jpg", "b_X_png"}


def test_an_earlier_run_is_respected(muntin, refused, street, samples, capsys):
    muntin("facade", street.photo(), "--out", "out", "--formats", "obj")
    Path("out/.wall.0123abcd.part.glb").touch()
    samples.voc(Path("given/stray.xml"), [])
    muntin("facade", "wall.jpg", *given(samples, street), "--out", "out")
    said = capsys.readouterr().out
    assert "out of date: wall.obj" in said and "match no picture: 1" in said and not list(Path("out").glob(".*"))
    samples.picture(0).save("given/wall.png")
    assert "another file, ../wall.jpg" in refused("facade", "given/wall.png", "--out", "out")


def test_a_photos_place_and_camera_stay_out_of_the_outputs(muntin, street):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = "SecretCam", 6
    Image.fromarray(np.rot90(street.pixels)).save("wall.jpg", exif=exif, comment="SecretCam")
    muntin("facade", "wall.jpg", "--out", "out", "--corners", "0,0,300,0,300,200,0,200")
    assert not any(b"SecretCam" in path.read_bytes() for path in Path("out").rglob("*.*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("nowhere.jpg", "no such file"),
        ("notes.txt", "not a photo"),
        ("wall.png --formats fbx", "'fbx' is not one of"),
        ("wall.png --width 0", "above 0"),
        ("wall.png --width 1e9", "check its scale"),
        ("wall.png --corners 1,2,3", "give 8 numbers"),
        ("wall.png --corners 0,0,50,50,100,100,0,90", "three are in line"),
        ("wall.png --group names", "--boxes"),
        ("wall.png --boxes other", "stem of an input"),
        ("wall.png --boxes small", "made for a picture of 192×96"),
        ("wall.png --reader cubes", "not a window model"),
        ("wall.png --out .", "would be overwritten"),
        ("bad.scene.json", "there is no wall"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(refused, street, samples, options, cause):
    street.photo("wall.png")
    Path("notes.txt").touch()
    instance = {"wall": "a", "cluster": 1, "transform": None}
    Path("bad.scene.json").write_text(json.dumps({"source": {"kind": "model", "path": "a"}, "instances": [instance]}))
    for name in ("other/else", "small/wall"):
        samples.voc(Path(f"{name}.xml"), [("window", (1, 1, 30, 30))])
    before = sorted(Path().rglob("*"))
    assert cause in refused("facade", *options.split())
    assert sorted(Path().rglob("*")) == before
