"""The inputs of command_speed.py. Each function fills a folder with `count` of something.

python benchmarks/command_inputs.py FUNCTION COUNT FOLDER
"""

import os
import shutil
import sys
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
from classifier_speed import make_pictures
from facade_speed import town
from inventory_speed import made_up
from PIL import Image

from muntin.inventory import example

DATA = Path(os.environ["MUNTIN_DATA"])


def _copy(picture: Path, to: Path) -> None:
    """Copy a JPEG with its new name after its end, so that no cache takes two copies for one."""
    to.write_bytes(picture.read_bytes() + to.name.encode())


def cmp(folder: Path, count: int) -> None:
    """CMP's façades. Those beyond its 378 are copies without labels, on the same side of the split."""
    for place, photo in enumerate(islice(cycle(sorted(DATA.glob("cmp/base/*.jpg"))), count)):
        number = place // 378 * 380 + place % 378 + 1
        _copy(photo, folder / f"cmp_b{number:04}.jpg")
        shutil.copyfile(photo.with_suffix(".xml"), folder / f"cmp_b{number:04}.xml")


def facades(folder: Path, count: int) -> None:
    for number, photo in enumerate(islice(cycle(sorted(DATA.glob("cmp/base/*.jpg"))), count)):
        _copy(photo, folder / f"{number}.jpg")


def windows(folder: Path, count: int) -> None:
    """Squares of the size of a window, cut from façades."""
    rng, photos = np.random.default_rng(0), [Image.open(path) for path in sorted(DATA.glob("cmp/base/*.jpg"))[:20]]
    for number, photo in enumerate(islice(cycle(photos), count)):
        x, y = (int(rng.integers(side - 64)) for side in photo.size)
        photo.crop((x, y, x + 64, y + 64)).save(folder / f"{number}.jpg")


def city_model(folder: Path, count: int) -> None:
    town(DATA / "models/berlin/export.gml", count, folder)


def streets(folder: Path, count: int) -> None:
    make_pictures(folder, count, labelled=count)


def few_labels(folder: Path, count: int) -> None:
    make_pictures(folder, count, labelled=min(40, count // 2))


def cubes(folder: Path, count: int) -> None:
    """A CVAT export, in which two arrangements in four train."""
    source = DATA / "cubes/parts"
    shutil.copyfile(source / "labelmap.txt", folder / "labelmap.txt")
    subsets: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for part in ("JPEGImages", "SegmentationClass", "SegmentationObject", "ImageSets/Segmentation"):
        (folder / part).mkdir(parents=True)
    for number, photo in enumerate(islice(cycle(sorted(source.glob("JPEGImages/*.jpg"))), count)):
        name = f"a{number // 4}_{photo.stem[-3:]}"
        subsets[("train", "val", "test", "train")[number // 4 % 4]].append(name)
        _copy(photo, folder / "JPEGImages" / f"{name}.jpg")
        for part in ("SegmentationClass", "SegmentationObject"):
            shutil.copyfile(source / part / f"{photo.stem}.png", folder / part / f"{name}.png")
    for subset, names in subsets.items():
        (folder / "ImageSets/Segmentation" / f"{subset}.txt").write_text("\n".join(names))


def houses(folder: Path, count: int) -> None:
    for number, house in enumerate(islice(cycle(sorted(DATA.glob("cubes/unseen/house*"))), count)):
        shutil.copytree(house, folder / str(number), copy_function=shutil.copyfile)


def table(folder: Path, count: int) -> None:
    made_up(count).to_csv(folder / "table.csv", index=False)


def pictured_town(folder: Path, count: int) -> None:
    """The town of `inventory example`, with as many districts like it as `count` houses need."""
    rng, everyone = np.random.default_rng(0), list[example.House]()
    while len(everyone) < count:
        row, column = divmod(len(everyone) // 384, 12)
        # To the south and west, since the example has no photos of its north-east.
        everyone += [
            replace(house, street=house.street + f" {row}x{column}" * bool(everyone))
            for house in (replace(h, x=h.x - 650 * column, y=h.y - 650 * row) for h in example.houses(rng))
        ]
    names = tuple(dict.fromkeys(house.street for house in everyone))
    with mock.patch.multiple(example, houses=lambda _: everyone[:count], STREETS=names):
        example.write_example(folder)


def mapped_town(folder: Path, count: int) -> None:
    """The same with no photos: a tax roll of addresses, and a map."""
    with mock.patch.object(example, "_photo", lambda *_: None):
        pictured_town(folder, count)
    config = (folder / "city.yaml").read_text()
    (folder / "city.yaml").write_text(config[: config.index("pictures:")] + config[config.index("impute:") :])


if __name__ == "__main__":
    name, count, folder = sys.argv[1:]
    globals()[name](Path(folder), int(count))
