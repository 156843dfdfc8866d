import shutil

import numpy as np
import pytest
from PIL import Image

from muntin.datamodules.cvat import CVATDataModule
from muntin.files.errors import InputError


def loaded(root, stage="fit", **settings):
    data = CVATDataModule(str(root), side=32, batch_size=4, rendered_count=3, **settings)
    data.load(stage)
    return data


def arrangements(data, subset):
    return {name.partition("_")[0] for name in data.names(subset)}


def test_views_of_an_arrangement_and_copies_stay_on_one_side(samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"default": 8})
    for number in range(8):
        for folder in ("JPEGImages", "SegmentationClass"):
            shutil.copy(root / folder / f"default{number}_030.png", root / folder / f"default{number}_copy.png")
    fit = loaded(root)
    test = CVATDataModule(str(root))
    test.seen = fit.pictures_used()
    test.load("test")
    sides = [arrangements(fit, "train"), arrangements(fit, "val"), arrangements(test, "test")]
    assert [len(side) for side in sides] == [6, 1, 1] and len(set.union(*sides)) == 8
    assert (len(test.names("test")), test.left_out) == (3, 21)


def test_stated_subsets_hold_unless_an_arrangement_straddles_them(samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"Train": 3, "validation": 1, "test": 1})
    listing = root / "ImageSets/Segmentation"
    (listing / "Train.txt").write_text((listing / "Train.txt").read_text().replace("Train0_000", ""))
    (listing / "test.txt").write_text("Train0_000\ntest0_000\ntest0_030")
    data = loaded(root)
    assert arrangements(data, "train") == {"Train1", "Train2"} and arrangements(data, "val") == {"validation0"}
    assert len(loaded(root, arrangement="(.*)").names("train")) == 5


def test_classes_go_by_name_for_renders_and_for_a_checkpoint(samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"train": 1, "val": 1}, size=(48, 48))
    data = loaded(root, rendered_share=0.5)
    batch = data.training_batch(0)
    assert data.classes[1] == "background" and "3 rendered" in data.described["train"]
    known = batch["mask"] != 255
    assert ((batch["mask"] == 1) == (batch["objects"] == 0))[known].all()
    assert batch["sightings"][:, 1].isnan().any(1).tolist() == [True, True, False, False]

    other = CVATDataModule(str(root))
    other.classes = ["background", "foundation", "walls", "roof"]
    other.load("validate")
    names = (np.array(one.classes)[one.example("val", 0)[1]] for one in (other, loaded(root, "validate")))
    assert np.array_equal(*names)
    other.classes, other.described = ["background", "walls"], {}
    with pytest.raises(InputError, match="no class roof"):
        other.load("validate")


def test_a_sideways_photo_and_an_edited_mask(samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"train": 1, "val": 1}, [0])
    before, path = loaded(root).example("val", 0), root / "JPEGImages/val0_000.png"
    assert (before[1][:42] == 255).all() and (before[1][43:213] != 255).all()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).rotate(90, expand=True).save(path, exif=exif)
    Image.new("RGB", (48, 32), (0, 200, 0)).save(root / "SegmentationClass/val0_000.png")
    after = loaded(root).example("val", 0)
    assert np.array_equal(before[0], after[0]) and set(np.unique(after[1])) == {2, 255}


def test_missing_photos_are_named_and_can_lie_elsewhere(samples, tmp_path):
    root = samples.cvat(tmp_path / "export", {"train": 1, "val": 1})
    photos = (root / "JPEGImages").rename(tmp_path / "photos")
    with pytest.raises(InputError, match=r"--data\.photos"):
        loaded(root)
    assert len(loaded(root, photos=str(photos)).names("val")) == 2
    (photos / "val0_030.png").unlink()
    with pytest.raises(InputError, match="val0_030"):
        loaded(root, photos=str(photos))


@pytest.mark.parametrize(("export", "classes", "counts"), [("parts", 4, [264, 56]), ("each_cube.xml", 44, [120, 28])])
def test_both_label_sets_load(real_data, export, classes, counts):
    data = loaded(real_data / "cubes" / export)
    assert len(data.classes) == classes and [len(data.names(subset)) for subset in ("train", "val")] == counts
    assert data.training_batch(0)["mask"].shape == (4, 32, 32)
