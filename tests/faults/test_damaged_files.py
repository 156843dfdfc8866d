"""Each reader takes a damaged file, or refuses it with a message. MUNTIN_FUZZ sets the number of tries."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco

from muntin.assembly.plan import plan
from muntin.assembly.rig import read_rig
from muntin.datamodules.cmp import CMPDataModule
from muntin.datamodules.labelimg import LabelImgDataModule
from muntin.facade.facade import facade
from muntin.files.cvat.export import read_export
from muntin.files.errors import InputError
from muntin.files.picture_labels import from_table
from muntin.inventory.commands import merge
from muntin.inventory.config import read_config
from muntin.training.sweep_file import SweepFile

CVAT = """<annotations><meta><job><labels><label><name>a</name></label></labels></job></meta>
<image name="x.jpg" width="40" height="30" subset="train">
<polygon label="a" points="10,10;20,10;20,20" z_order="1" group_id="2"/>
<box label="b" xtl="10" ytl="13" xbr="30" ybr="17" rotation="45"/>
<ellipse label="b" cx="20" cy="15" rx="12" ry="5"/>
<mask label="b" rle="0, 2, 3, 1" left="38" top="4" width="3" height="2"/>
</image></annotations>"""

OSM = """<osm version="0.6">
<node id="1" lon="24.9" lat="60.1"/><node id="2" lon="24.9002" lat="60.1"/><node id="3" lon="24.9002" lat="60.1001"/>
<way id="1"><nd ref="1"/><nd ref="2"/><nd ref="3"/><nd ref="1"/>
<tag k="building" v="house"/><tag k="building:levels" v="2"/><tag k="start_date" v="1931"/><tag k="height" v="7 m"/>
<tag k="addr:housenumber" v="3"/><tag k="addr:street" v="Oak Street"/></way>
</osm>"""


@pytest.fixture
def stored(checkout, tmp_path):
    return Path(shutil.copytree(checkout / "tests/stored/1", tmp_path / "stored"))


def written(name, text):
    Path(name).write_text(text)
    return Path(name)


def paint_all(path):
    return [frame.paint((40, 30)) for frame in read_export(path)[0].frames if frame.paint]


def coco_with(*segmentations):
    shapes = [{"image_id": 1, "category_id": 7, "segmentation": one, "bbox": [1, 2, 9, 9]} for one in segmentations]
    image = {"id": 1, "file_name": "x.png", "width": 40, "height": 30}
    document = {"categories": [{"id": 7, "name": "a"}], "images": [image], "annotations": shapes}
    return written("instances_train.json", json.dumps(document))


def packed_runs():
    return coco.encode(np.asfortranarray(np.tri(30, 40, dtype=np.uint8)))["counts"].decode()


def test_cvat_for_images(fuzz):
    fuzz(written("annotations.xml", CVAT), paint_all)


def test_coco(fuzz):
    runs = [{"size": [30, 40], "counts": counts} for counts in ([100, 50, 1050], packed_runs())]
    fuzz(coco_with([[1, 1, 9, 1, 9, 9]], None, *runs), paint_all)


def test_runs_that_end_early_are_not_padded_with_whatever_was_in_memory():
    with pytest.raises(InputError, match=r"instances_train\.json"):
        paint_all(coco_with({"size": [30, 40], "counts": packed_runs()[:20]}))


def test_labelimg(fuzz, samples, tmp_path):
    root = samples.labelimg(tmp_path / "in", ["a"], [("3+x2 top=1", (16, 16, 80, 80)), ("cell", (16, 16, 37, 32))])
    fuzz(root / "a.xml", lambda _: list(LabelImgDataModule.cut(root, LabelImgDataModule.list_files(root))))


def test_cmp(fuzz, samples, tmp_path):
    root = samples.cmp(tmp_path, [1])
    path = written(
        root / "base/cmp_b0001.xml", (root / "base/cmp_b0001.xml").read_text().split("</object>")[1] + "</object>"
    )
    fuzz(path, lambda _: list(CMPDataModule.cut(root, CMPDataModule.list_files(root))))


def test_a_scene(fuzz, stored):
    fuzz(stored / "facade/wall.scene.json", lambda path: facade(str(path), out=str(path.parent), formats="all"))


def test_a_plan_and_a_rig(fuzz, stored):
    fuzz(stored / "plan.json", lambda path: plan(str(path), out="out"))
    fuzz(stored / "cameras.json", lambda path: read_rig(path, ["000.jpg"]))


def test_a_label_table(fuzz, stored, rows):
    names = [row["file"] for row in rows(stored / "labels/labels.csv")]
    fuzz(stored / "labels/labels.csv", lambda path: from_table(path, names))


def test_a_sweep_file(fuzz, checkout):
    text = (checkout / "configs/sgan_sweep.yaml").read_text()
    fuzz(written("sweep.yaml", text), lambda path: (search := SweepFile(str(path))).arguments(search.suggest([])))


def test_a_citys_config(fuzz, checkout):
    text = (checkout / "docs/inventory.md").read_text(encoding="utf-8").split("```yaml\n")[1].split("```")[0]
    fuzz(written("city.yaml", text), read_config)


def test_a_tax_roll_and_a_map(fuzz):
    roll = "apn,address,lon,lat,year built,stories,floor area sqft\n" + "".join(
        f'0{i},{i} Oak St,24.90{i}1,60.10003,19{i}0,2,"1,200"\n' for i in range(4)
    )
    for key, path in {"records": written("roll.csv", roll), "osm": written("map.osm", OSM)}.items():
        config = written("city.yaml", f"{key}: {path}")
        fuzz(path, lambda _, config=config, key=key: merge(str(config), out=key))
