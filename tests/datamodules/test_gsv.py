import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from muntin.datamodules.gsv import GSVDataModule
from muntin.datamodules.held_out import split_groups
from muntin.datamodules.splits import LEFT_OUT, TEST, TRAIN, VAL
from muntin.files.errors import InputError
from muntin.files.survey import is_placeholder

SIDES = ("train", "val", "test")


def loaded(root, **options):
    data = GSVDataModule(str(root), **options)
    data.load("fit")
    return data


def sides(data):
    return {data.album.entries[row].name: side for side in SIDES for row in data.rows[side]}


@pytest.fixture
def town(samples, tmp_path):
    """Writes 48 loose pictures, two of each building, in four cities; returns the rows of their table."""
    (tmp_path / "town").mkdir()
    for i in range(48):
        samples.street(i, i // 2 % 2).save(f"town/{i}.png")
    return [
        [f"{i}.png", ("no", "soft_story")[i // 2 % 2], f"{i // 2 % 6} Main St", f"City{i // 12}"] for i in range(48)
    ]


def write(lines, header="file,label,building,city", separator=","):
    Path("town/labels.csv").write_text("\n".join([header, *(separator.join(line) for line in lines)]), encoding="utf-8")


@given(
    st.lists(
        st.tuples(st.integers(0, 25), st.integers(0, 2), st.sampled_from([LEFT_OUT] * 8 + [TRAIN, VAL, TEST])),
        min_size=1,
    )
)
def test_no_group_is_ever_on_two_sides(pictures):
    groups, labels, stated = np.array(pictures).T
    found = split_groups(groups, labels, np.arange(len(groups))[::-1], stated, (0.15, 0.15), 0)
    assert all(len(set(found[groups == group]) - {LEFT_OUT}) == 1 for group in groups)
    assert (found[stated == TEST] == TEST).all() and (found[stated == LEFT_OUT] != LEFT_OUT).all()


@given(st.integers(8, 60), st.integers(8, 400))
def test_five_folds_test_each_picture_once_with_the_rare_class_on_every_side(rare, common):
    labels, rows = np.repeat([0, 1], [common, rare]), np.arange(rare + common)
    folds = np.array([split_groups(rows, labels, rows, np.full(len(rows), LEFT_OUT), (0.2, 0.15), k) for k in range(5)])
    assert ((folds == TEST).sum(0) == 1).all() and all(set(fold[labels == 1]) == {TRAIN, VAL, TEST} for fold in folds)


def test_copies_count_once_near_copies_stay_together_and_placeholders_go(samples, tmp_path):
    root = samples.streets(tmp_path / "streets", (12, 12))
    changes = {
        "small.jpg": lambda p: p.resize((60, 60)),
        "crop.png": lambda p: p.crop((5, 5, 91, 91)),
        "mirror.png": ImageOps.mirror,
        "bright.png": lambda p: ImageEnhance.Brightness(p).enhance(1.15),
    }
    for i in range(12):
        shutil.copy(root / f"soft_story/{i}.png", root / f"soft_story/{i}_copy.PNG")
        for name, change in changes.items():
            change(Image.open(root / f"soft_story/{i}.png")).save(root / f"soft_story/{i}_{name}")
        samples.placeholder((200 + 30 * i, 200)).save(root / f"non_soft_story/grey{i}.jpg")
    data = loaded(root)
    found = sides(data)
    assert len(found) == 12 + 12 * 5 and not any("grey" in name or "copy" in name for name in found)
    assert all(found[f"soft_story/{i}_{name}"] == found[f"soft_story/{i}.png"] for i in range(12) for name in changes)
    assert len(set(data.groups[data.kept])) == 24 and data.classes[data.positive] == "soft_story"


def test_the_real_placeholder_is_known_at_any_size_and_no_photograph_is(real_data):
    grey = Image.open(real_data / "photos/streetview_no_imagery.jpg").convert("RGB")
    assert all(is_placeholder(np.asarray(grey.resize(size))) for size in [(640, 640), (224, 224), (64, 64)])
    assert len(loaded(real_data / "photos/atlanta_roofs").kept) == 360
    streets = loaded(real_data / "photos/sf_soft_story", unusable=["bad_image"])
    assert len(sides(streets)) == 196 and not streets.album.problems.any()


def test_buildings_and_cities_stay_whole(town):
    write(town)
    data = loaded("town")
    found = sides(data)
    assert all(found[f"{i}.png"] == found[f"{i + 1}.png"] for i in range(0, 48, 2))
    assert len(set(data.album.buildings)) == 24 and set(found.values()) == set(SIDES)
    for options in ({}, {"test_cities": ["CITY2"]}):
        found = sides(loaded("town", split_by="city", **options))
        by_city = [{found[f"{i}.png"] for i in range(12 * city, 12 * city + 12)} for city in range(4)]
        assert sorted(map(tuple, by_city)) == [("test",), ("train",), ("train",), ("val",)]
    assert by_city[2] == {"test"}


def test_a_near_copy_across_cities_is_kept_on_the_test_side_only(town):
    Image.open("town/30.png").resize((80, 80)).save("town/0.png")
    write(town)
    found = sides(loaded("town", split_by="city", test_cities=["city2"]))
    assert found["30.png"] == "test" and "0.png" not in found


def test_a_table_as_people_save_it_reads_like_a_clean_one(town):
    write(town)
    clean = loaded("town")
    spelt = {"no": " No ", "soft_story": "Soft Story"}
    lines = [
        [f"C:\\survey\\{name.upper()}" if i % 2 else name[:-4], spelt[label], *place]
        for i, (name, label, *place) in enumerate(town)
    ]
    write(
        [*lines[:5], [""] * 4, *lines[5:], ["gone.png", "no", "", ""]],
        "\ufeffSurvey 2\n\nImage;Class;Building ID;CITY",
        ";",
    )
    messy = loaded("town")
    assert sides(messy) == sides(clean) and messy.classes == clean.classes and messy.described == clean.described


def test_a_models_labels_train_only_if_asked_and_never_validate_or_test(town):
    write(
        [[*line, "model" if i % 3 == 0 else "person"] for i, line in enumerate(town)], "file,label,building,city,source"
    )
    by_model = {f"{i}.png" for i in range(0, 48, 3)}
    without, found = sides(loaded("town")), sides(data := loaded("town", model_labels=True))
    assert (
        not by_model & set(without) and without.items() < found.items() and "model-labelled" in data.described["train"]
    )
    for name in by_model & set(found):
        assert found[name] == found[f"{int(name[:-4]) ^ 1}.png"] == "train"


def test_split_folders_and_building_folders_are_followed(samples, tmp_path):
    for seed, side in enumerate(("Train", "test")):
        samples.streets(tmp_path / "streets" / side, (6, 6), seed)
    (tmp_path / "streets/Train/soft_story/12 Elm St").mkdir()
    for i in range(3):
        Path(f"streets/Train/soft_story/{i}.png").rename(f"streets/Train/soft_story/12 Elm St/{i}.png")
    data = loaded("streets")
    found = sides(data)
    assert all((side == "test") == name.startswith("test/") for name, side in found.items()) and len(found) == 24
    assert len(set(data.album.buildings)) == 22 and len(data.rows["val"])


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda town: write([[name, "no", *rest] for name, _, *rest in town]), {}, "needs two classes"),
        (lambda town: write([["x" + name, *rest] for name, *rest in town]), {}, "none of its files"),
        (lambda town: write(town, "image,photo,label,city"), {}, "more than one column could be file"),
        (lambda town: write(town, "file,label,building,split"), {}, "has the split 'city0'"),
        (lambda town: write(town, "file,label,building,note"), {"split_by": "city"}, "has no city"),
        (lambda town: write(town[:12]), {"split_by": "city"}, "too few cities"),
        (lambda town: (write(town), Path("town/3.png").write_bytes(b"")), {}, "3.png: not a picture"),
        (write, {"classes": ["no", "soft"]}, "no label soft"),
        (write, {"positive": "yes"}, "must be one of no, soft_story"),
        (write, {"label_column": "roof"}, "no header with the columns file, roof"),
        (len, {}, "no labels"),
    ],
)
def test_bad_data_names_its_cause(town, spoil, options, cause):
    spoil(town)
    with pytest.raises(InputError, match=cause):
        loaded("town", **options)
