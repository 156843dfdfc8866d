import functools
import http.server
import math
import shutil
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from muntin.datamodules import cmp
from muntin.datamodules.cmp import CMPDataModule
from muntin.datamodules.labelimg import LabelImgDataModule
from muntin.datamodules.lsaa import LSAADataModule
from muntin.datamodules.splits import LEFT_OUT, TEST, TRAIN, VAL, split
from muntin.datamodules.store import Marked, Store, cut_windows
from muntin.files.errors import InputError
from muntin.files.voc import read_voc
from muntin.grammar.structure import Structure

WINDOW = (16, 16, 80, 80)
NAN = math.nan


def loaded(source, root, stage="fit", **options):
    data = source(root and str(root), rendered_count=21, **options)
    data.load(stage)
    return data


def test_cmp_is_split_by_number_and_x_is_the_row(samples, tmp_path):
    store = CMPDataModule.open(samples.cmp(tmp_path / "cmp"))
    sides = {(name[:9], side) for name, side in zip(store.names, split(store), strict=True)}
    assert sides == {("cmp_b0001", TRAIN), ("cmp_b0004", TRAIN), ("cmp_b0005", TEST), ("cmp_b0013", VAL)}
    at = store.names.index("cmp_b0001#65")
    assert store.table["labels"][at][:6] == pytest.approx([5, 2, 3, 3, 0, 0.33])
    expected = Image.open(tmp_path / "cmp/base/cmp_b0001.jpg").resize((64, 64), box=(12, 12, 84, 84))
    assert np.abs(store.tiles[at][16:80, 16:80] - np.asarray(expected, float)).mean() < 1


def test_the_real_cmp(real_data):
    store = CMPDataModule.open(real_data / "cmp")
    assert len(store.table) == 12_221
    assert np.bincount(split(store)[store.labelled]).tolist() == [1276, 187, 1298]


def test_cmp_is_downloaded_once(samples, tmp_path, monkeypatch):
    shutil.make_archive("served/cmp", "zip", samples.cmp(tmp_path / "cmp"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(cmp, "URL", f"http://127.0.0.1:{server.server_port}/absent.zip")
        with pytest.raises(InputError, match=r"download failed.*--data.root"):
            CMPDataModule.open(None)
        monkeypatch.setattr(cmp, "URL", cmp.URL.replace("absent", "cmp"))
        first = CMPDataModule.open(None)
        server.shutdown()
    assert len(first.names) == 320 and CMPDataModule.open(None).names == first.names


@pytest.mark.parametrize(
    ("boxes", "labels"),
    [
        ([("2x3", WINDOW), ("cell", (16, 16, 37, 32))], [5, 2, 3, NAN, NAN, 0.25, 1 / 3, 0.25]),
        ([("Cell", (16, 32, 37, 80)), (" 2 × 3 ", WINDOW)], [5, 2, 3, NAN, NAN, 0.25, 1 / 3, 0.25]),
        ([("3+X3+", WINDOW), ("cell", (16, 16, 32, 29))], [8, 5, 4, NAN, NAN, NAN, 0.25, 0.2]),
        ([("2x2 top=1 arch=1", ("80,0", 80, 16.0, 16))], [4, 2, 2, 1, 1, NAN, 0.5, NAN]),
        ([("door", (0, 0, 9, 9)), ("1x1", (5, 5, 5, 9)), ("1x2", WINDOW)], [1, 1, 2, NAN, NAN, NAN, 0.5, 1]),
    ],
)
def test_labelimg_names_and_cells(samples, tmp_path, boxes, labels):
    (found,) = LabelImgDataModule.open(samples.labelimg(tmp_path, ["a"], boxes)).table["labels"]
    assert found == pytest.approx(labels, nan_ok=True)


@pytest.mark.parametrize(
    ("boxes", "size", "cause"),
    [
        ([("2x2", (150, 16, 260, 80))], (0, 0), "outside its picture"),
        ([("2x2", WINDOW)], (96, 192), "96×192"),
        ([("0x2", WINDOW)], (0, 0), "from 1 to"),
        ([("2x", WINDOW)], (0, 0), "not named like"),
        ([("3+x2", WINDOW)], (0, 0), "needs a box named cell"),
        ([("2x2", ("left", 1, 2, 3))], (0, 0), "not a number"),
        ([("<", WINDOW)], (0, 0), "not readable as XML"),
    ],
)
def test_a_bad_label_file_is_named(samples, tmp_path, boxes, size, cause):
    samples.voc(samples.labelimg(tmp_path, ["a"]) / "a.xml", boxes, size)
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        LabelImgDataModule.open(tmp_path)


def test_xml_entities_are_not_expanded(samples, tmp_path):
    (samples.labelimg(tmp_path, ["a"]) / "a.xml").write_text(
        '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'
    )
    with pytest.raises(InputError, match=r"a\.xml"):
        LabelImgDataModule.open(tmp_path)


def test_real_voc_files(real_data):
    found = {path.stem: read_voc(path) for path in (real_data / "voc").glob("*.xml")}
    assert found["windows_path"].boxes[0] == ("ace", (97, 136, 275, 368)) and not found["no_objects"].boxes


def test_labels_may_lie_in_their_own_folder(samples, tmp_path):
    samples.labelimg(tmp_path / "images", ["a", "b"])
    (tmp_path / "labels").mkdir()
    for name in "ab":
        (tmp_path / f"images/{name}.xml").rename(tmp_path / f"labels/{name.upper()}.XML")
    store = LabelImgDataModule.open(tmp_path)
    assert store.names[0] == "images/a.png#1" and set(split(store)) == {TRAIN, VAL}


def test_the_cache_is_reused_and_follows_its_source(samples, tmp_path, monkeypatch):
    root = samples.labelimg(tmp_path, ["a", "b"])
    first = LabelImgDataModule.open(root)
    with monkeypatch.context() as patch:
        patch.setattr(LabelImgDataModule, "cut", None)
        assert LabelImgDataModule.open(root).names == first.names
    (root / "a.xml").write_text((root / "a.xml").read_text().replace("2x3", "2x4"))
    assert LabelImgDataModule.open(root).table["labels"][0][2] == 4
    samples.picture(9).save(root / "a.png")
    assert not np.array_equal(LabelImgDataModule.open(root).tiles[0], first.tiles[0])
    (root / "b.xml").unlink()
    assert len(LabelImgDataModule.open(root).names) == 2


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(["", "a", "b", "c"])), min_size=1, max_size=12), st.data())
def test_no_picture_or_building_is_on_two_sides(pictures, data):
    subsets = st.sampled_from(data.draw(st.sampled_from([[None], ["train", "test"], [None, "train", "val", "test"]])))
    store, window = Store.__new__(Store), [Marked("w", (1, 1, 3, 3), Structure(1, 1))]
    cuts = [
        cut_windows(Image.new("RGB", (4, 4), tone), window, "f", home, data.draw(subsets)) for tone, home in pictures
    ]
    store.table = np.concatenate([cut.table for cut in cuts])
    sides = split(store)
    for column in ("picture", "group"):
        for value in store.table[column]:
            assert len(set(sides[store.table[column] == value]) - {LEFT_OUT}) <= 1
    assert (sides[store.table["subset"] == TEST] == TEST).all()


@pytest.mark.parametrize("patches", [True, False])
def test_lsaa_gives_unlabelled_windows_beside_rendered_labels(samples, tmp_path, patches):
    data = loaded(LSAADataModule, samples.lsaa(tmp_path, patches))
    assert data.described["train"].startswith("21 rendered windows; 6 unlabelled windows")
    assert len(set(data.feed.unlabelled[0].store.table["group"])) == 2


def test_added_sources_bring_no_held_out_building(samples, tmp_path):
    own = samples.labelimg(tmp_path / "own", ["train/a", "val/b", "test/facade0"])
    copies = samples.labelimg(tmp_path / "copies", ["train/x", "train/y"], seed=0)
    extra = [f"lsaa:{samples.lsaa(tmp_path / 'lsaa')}", f"cmp:{samples.cmp(tmp_path / 'cmp', (4, 5))}"]
    data = loaded(LabelImgDataModule, own, unlabelled=[*extra, f"labelimg:{copies}"])
    names = {part.store.names[i].partition("#")[0] for part in data.feed.unlabelled for i in part.indices}
    assert names - {"train/x.png"} == {"train/a.png", "-a_b2_0.jpg", "-a_b2_1.jpg", "cmp_b0004"}


def test_training_boxes_follow_the_pixels(samples, tmp_path):
    samples.voc(tmp_path / "a.xml", [("1x1", (50, 30, 110, 70))])
    picture = Image.new("RGB", (192, 96))
    picture.paste((255, 255, 255), (50, 30, 110, 70))
    picture.save(tmp_path / "a.png")
    for augment in (False, True):
        data = loaded(LabelImgDataModule, tmp_path, rendered_share=0, augment=augment)
        data.feed.scored["train"] = data.feed.photographs[0]
        for batch in (next(iter(data.train_dataloader())), data.feed.examples("train", np.arange(1))):
            bright = (batch["image"].mean(1) > batch["image"].mean((1, 2, 3))[:, None, None] * 0.6).float()
            for axis, line in enumerate((bright[:, 32], bright[:, :, 32])):
                centres = (line * (torch.arange(64) + 0.5)).sum(1) / line.sum(1)
                low, high = batch["params"][:, axis], batch["params"][:, axis + 2]
                assert (centres - (low + high) / 2).abs().mean() < 0.6
                assert (line.sum(1) - (high - low)).abs().mean() < 1.5
