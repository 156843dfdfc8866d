import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco

from muntin.files.cvat import export as finding
from muntin.files.cvat.export import read_export
from muntin.files.cvat.frames import fill_polygons
from muntin.files.errors import InputError

SIZE = (40, 30)


def xml(shapes, labels=("b", "a"), size=SIZE, name="x.y z.jpg"):
    declared = "".join(f"<label><name>{label}</name></label>" for label in labels)
    image = f'<image name="{name}" width="{size[0]}" height="{size[1]}">{shapes}</image>'
    Path("annotations.xml").write_text(
        f"<annotations><meta><job><labels>{declared}</labels></job></meta>{image}</annotations>"
    )
    return Path("annotations.xml")


def coco_file(*shapes):
    Path("annotations").mkdir(exist_ok=True)
    document = {
        "categories": [{"id": 7, "name": "a"}],
        "images": [{"id": 1, "file_name": "frame_0.png", "width": SIZE[0], "height": SIZE[1]}],
        "annotations": [{"image_id": 1, "category_id": 7, **shape} for shape in shapes],
    }
    Path("annotations/instances_train.json").write_text(json.dumps(document))
    return Path()


def mask_export(
    mask,
    labelmap="# label\r\n\r\na:0,0,9::\r\nbackground:255,255,255::\r\nBackground:1,2,3::",
    folder="SegmentationClass",
):
    Path(folder).mkdir(exist_ok=True)
    Path("labelmap.txt").write_text(labelmap, encoding="utf-8-sig")
    mask.save(f"{folder}/p.png")
    return Path()


def painted(root, size=SIZE):
    return read_export(root)[0].frames[0].paint(size)


def test_shapes_fill_as_in_cvat():
    square = painted(xml('<polygon label="a" points="10,10;20,10;20,20;10,20"/>')).classes
    assert (square[10:20, 10:20] == 2).all() and np.count_nonzero(square) == 100
    turned = painted(xml('<box label="a" xtl="10" ytl="13" xbr="30" ybr="17" rotation="45"/>')).classes
    assert turned[20, 25] and not turned[10, 25]  # Clockwise on screen.
    ellipse = painted(xml('<ellipse label="b" cx="20" cy="15" rx="12" ry="5" rotation="90"/>')).classes
    assert ellipse.sum() == pytest.approx(np.pi * 60, rel=0.04) and ellipse[5, 20] and not ellipse[15, 10]
    brush = painted(xml('<mask label="b" rle="0, 2, 3, 1" left="38" top="4" width="3" height="2"/>')).classes
    assert np.argwhere(brush).tolist() == [[4, 38], [4, 39]]


def test_z_order_groups_overlaps_and_what_is_no_area():
    def box(label, x, more):
        return f'<box label="{label}" xtl="{x}" ytl="0" xbr="{x + 10}" ybr="9" {more}/>'

    layered = box("a", 0, 'z_order="2" group_id="1"') + box("b", 5, 'z_order="-1"') + box("a", 20, 'group_id="1"')
    labels = painted(xml(layered + '<points label="a" points="1,1"/>'))
    assert labels.classes[0, [7, 12, 22]].tolist() == [2, 1, 2] and not labels.overlaps
    assert labels.objects[0, 7] == labels.objects[0, 22] != labels.objects[0, 12]
    assert "points" in next(iter(read_export(Path())[0].notes))
    tied = painted(xml(box("a", 0, "") + box("b", 5, "")))
    assert tied.overlaps and tied.classes[0, 7] == 1


@given(st.lists(st.tuples(st.floats(0, 45), st.floats(0, 35)), min_size=3, max_size=7))
def test_a_polygon_in_its_own_rectangle_is_pycocotools_polygon(points):
    points = np.round(points, 2) + 0.003
    left, top, inside = fill_polygons([points], SIZE)
    ours = np.zeros((60, 60), bool)
    ours[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
    assert (ours[:30, :40] != coco.decode(coco.frPyObjects([points.ravel().tolist()], 30, 40))[..., 0]).sum() <= 2


def test_coco_runs_go_by_column_and_crowds_and_boxes_count():
    truth = np.zeros(SIZE[::-1], np.uint8)
    truth[3:5, 1] = 1
    packed = coco.encode(np.asfortranarray(truth))["counts"].decode()
    for shape in (
        {"segmentation": {"counts": [33, 2, 1165], "size": [30, 40]}, "iscrowd": 1},
        {"segmentation": {"counts": packed, "size": [30, 40]}},
        {"segmentation": [[1, 3, 2, 3, 2, 4, 1, 4], [1, 4, 2, 4, 2, 5, 1, 5]]},
        {"segmentation": [], "bbox": [1, 3, 1, 2], "attributes": {"rotation": 0}},
    ):
        assert np.array_equal(painted(coco_file(shape)).classes, truth)


def test_masks_as_colours_values_and_palettes_are_the_same():
    truth = np.arange(1200).reshape(30, 40).astype(np.uint8) % 3
    colours = Image.fromarray(np.array([(0, 0, 9), (255, 255, 255), (1, 2, 3)], np.uint8)[truth])
    shuffled = Image.fromarray((truth + 1) % 3)
    shuffled.putpalette([1, 2, 3, 0, 0, 9, 255, 255, 255])
    own_palette = Image.fromarray(truth)
    own_palette.putpalette([9, 9, 9, 8, 8, 8, 7, 7, 7])
    for mask in (colours, colours.convert("RGBA"), shuffled, Image.fromarray(truth), own_palette):
        assert np.array_equal(painted(mask_export(mask, folder="mask")).classes, truth)
    assert read_export(Path())[0].classes == ["a", "background", "Background"]


def test_photos_are_found_by_subset_in_a_zip_whatever_their_suffix(tmp_path):
    coco_file({"bbox": [1, 1, 5, 5]})
    for subset in ("train", "val"):
        Path("images", subset).mkdir(parents=True)
        Image.new("RGB", SIZE).save(f"images/{subset}/frame_0.JPG")
    archive = Path(shutil.make_archive(str(tmp_path.parent / "job"), "zip", tmp_path.parent, tmp_path.name))
    for root in (Path(), Path("annotations/instances_train.json"), archive):
        assert read_export(root)[1][0].parts[-2:] == ("train", "frame_0.JPG")


def large_zip():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in "abc":
            archive.writestr(name, "")
    return Path("a.zip")


def written(name, text):
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: written("a.xml", "<annotations><track/></annotations>"), "CVAT for video"),
        (lambda: written("a.xml", "<annotation/>"), "not a CVAT export"),
        (lambda: written("a.zip", "text"), "cannot unpack"),
        (lambda: written("a.json", "[" * 100_000), "a.json: Invalid JSON"),
        (large_zip, "over the limit"),
        (Path, "no CVAT export here"),
        (lambda: xml("") and coco_file(), "several exports"),
        (lambda: xml('<box label="a" xtl="1" ytl="1" xbr="5" ybr="5"/>', size=(30, 40)), "lying on its side"),
        (lambda: xml('<box label="a" xtl="1" ytl="1" xbr="1e12" ybr="5"/>'), "far outside"),
        (lambda: xml('<polygon label="a" points="1,1;2"/>'), "a shape of a"),
        (lambda: xml('<mask label="a" rle="1, 2" left="0" top="0" width="3" height="3"/>'), "3 pixels, not 9"),
        (lambda: coco_file({"category_id": 8}), "category 8"),
        (lambda: mask_export(Image.new("RGB", SIZE, (7, 8, 9))), "colour 7,8,9 is not in"),
        (lambda: mask_export(Image.new("L", SIZE, 3)), "has the value 3"),
        (lambda: mask_export(Image.new("L", SIZE), "a:1,1,1::\nb:1,1,1::"), "same name or colour"),
    ],
)
def test_bad_exports_are_named(make, message, monkeypatch):
    monkeypatch.setattr(finding, "MAX_MEMBERS", 2)
    with pytest.raises(InputError, match=message):
        painted(make())


@pytest.mark.parametrize(
    "folder",
    ["xml_polygon", "xml_cuboid", "xml_ellipse", "xml_mask", "coco_polygon_small", "coco_rle", "segmask_animals"],
)
def test_real_exports_have_labelled_pixels(real_data, folder):
    export, photos = read_export(real_data / "cvat" / folder)
    assert all(photos) == (folder not in ("xml_polygon", "coco_rle")) and export.classes[0] == "background"
    sizes = [Image.open(photo).size if photo else (128, 128) for photo in photos]
    if folder != "xml_polygon":
        masks = [frame.paint(size).classes for frame, size in zip(export.frames, sizes, strict=True) if frame.paint]
        assert masks and all(mask.min() < mask.max() for mask in masks)


def test_the_two_cube_exports_show_the_same_cubes(real_data):
    parts = {frame.name: frame for frame in read_export(real_data / "cubes/parts")[0].frames}
    each, photos = read_export(real_data / "cubes/each_cube.xml")
    assert len(each.classes) == 44 and all(photos)
    for frame in each.frames[::20]:
        cubes, objects = frame.paint((256, 256)).classes, parts[frame.name[:-4]].paint((256, 256)).objects
        assert len(np.unique(cubes.astype(int) << 24 | objects)) == len(np.unique(cubes)) == len(np.unique(objects))
