import csv
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image, ImageDraw

from muntin.cli import main
from muntin.files.errors import MuntinError
from muntin.grammar.camera import framing
from muntin.grammar.house import CLASSES, PARTS, House
from muntin.grammar.random_window import random_window
from muntin.grammar.render_house import render_house
from muntin.grammar.render_window import render_window

CHECKOUT = Path(__file__).parents[1]

# The tests run in two processes, which inherit these. A library's waiting threads would spin on the other's core.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
torch.set_num_threads(1)
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("thorough") and not os.environ.get("MUNTIN_THOROUGH"):
        pytest.skip("MUNTIN_THOROUGH is not set")


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MUNTIN_CACHE", "HF_HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name))
        for name, value in {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}.items():
            patch.setenv(name, value)
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home / "hub"))
        yield


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MUNTIN_DATA"):
        pytest.skip("MUNTIN_DATA is not set")
    return Path(os.environ["MUNTIN_DATA"])


@pytest.fixture(scope="session")
def tiny(samples, tmp_path_factory):
    """Options that shrink any window recipe to six quick steps of a small real network, with unlabelled photographs."""
    photographs = samples.labelimg(tmp_path_factory.mktemp("photographs"), ["a"], seed=500)
    return [
        f"--data.unlabelled+=labelimg:{photographs}",
        *("--model.backbone=resnet10t", "--model.stages=2", "--model.pretrained=false"),
        *("--model.generator_width=16", "--model.fakes=2"),
        *("--data.rendered_count=21", "--data.batch_size=4", "--data.unlabelled_batch_size=2"),
        *("--data.epoch_steps=[3,3]", "--trainer.max_epochs=2", "--trainer.log_every_n_steps=1"),
        *("--trainer.accelerator=cpu", "--trainer.precision=32-true"),
    ]


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory, offline):
    """The folder of a finished run of the default recipe."""
    folder = tmp_path_factory.mktemp("trained")
    assert main(["fit", "--config", "sgan.yaml", *tiny, "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def tiny_classifier(samples, tmp_path_factory):
    """Options that shrink any classifier recipe to three steps of the head and three of all layers."""
    root = samples.streets(tmp_path_factory.mktemp("streets"))
    return [
        *(f"--data.root={root}", "--data.batch_size=16", "--model.head_epochs=1", "--model.side=64"),
        *("--model.backbone=resnet10t", "--model.pretrained=false"),
        *("--trainer.max_epochs=2", "--trainer.log_every_n_steps=1"),
        *("--trainer.accelerator=cpu", "--trainer.precision=32-true"),
    ]


@pytest.fixture(scope="session")
def classifier(tiny_classifier, tmp_path_factory, offline):
    """The folder of a finished run of the default classifier recipe, with a small transformer."""
    folder = tmp_path_factory.mktemp("classifier")
    options = [*tiny_classifier, "--model.backbone=test_vit", "--trainer.max_epochs=1"]
    assert main(["fit", "--config", "soft_story.yaml", *options, "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def tiny_segmenter():
    """Options that shrink any segmentation recipe to six quick steps on a few rendered pictures."""
    return [
        *("--model.encoder=resnet10t", "--model.pretrained=false"),
        *("--data.side=64", "--data.rendered_count=6", "--data.batch_size=2", "--data.epoch_steps=3"),
        *("--trainer.max_epochs=2", "--trainer.log_every_n_steps=1"),
        *("--trainer.accelerator=cpu", "--trainer.precision=32-true"),
    ]


@pytest.fixture(scope="session")
def tiny_detector():
    """Options that shrink any detector recipe to six quick steps on a few rendered façades."""
    return [
        *("--model.backbone=test_resnet", "--model.pretrained=false"),
        *("--data.crop=64", "--data.rendered_count=2", "--data.batch_size=2", "--data.epoch_steps=[3,3]"),
        *("--trainer.max_epochs=2", "--trainer.log_every_n_steps=1"),
        *("--trainer.accelerator=cpu", "--trainer.precision=32-true"),
    ]


@pytest.fixture(scope="session")
def rows():
    return lambda path: list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def muntin():
    def run(*args):
        assert main([str(arg) for arg in args]) == 0

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns its one line of message."""

    def run(*args):
        capsys.readouterr()
        assert main([str(arg) for arg in args]) == 1
        (line,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("muntin: error: ")]
        return line

    return run


@pytest.fixture
def spawn():
    """Starts `python cli.py` with one thread, and kills what is left of it afterwards."""
    started = []

    def start(*args, launcher=(), **environment):
        command = [sys.executable, *launcher, CHECKOUT / "cli.py", *map(str, args)]
        environment = os.environ | environment
        started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


class Samples:
    """Small data sets in the real file formats."""

    @staticmethod
    def picture(seed):
        rng = Random(seed)
        return Image.fromarray(np.hstack([render_window(random_window(rng), rng)[0] for _ in range(2)]))

    @staticmethod
    def street(seed, soft, corner=None):
        """A blotchy grey wall with a red door if it is `soft`, and otherwise a blue one. `corner` is a (y, x)."""
        rng = np.random.default_rng(seed)
        wall = Image.fromarray(rng.integers(70, 190, (12, 12), np.uint8)).resize((96, 96), Image.Resampling.BICUBIC)
        pixels, (y, x) = np.array(wall.convert("RGB")), corner or rng.integers(12, 48, 2)
        pixels[y : y + 36, x : x + 36] = (255, 70, 70) if soft else (70, 120, 255)
        return Image.fromarray(pixels)

    def streets(self, root, counts=(30, 30), seed=0):
        for soft, name in enumerate(("non_soft_story", "soft_story")):
            (root / name).mkdir(parents=True, exist_ok=True)
            for i in range(counts[soft]):
                self.street([seed, soft, i], soft).save(root / name / f"{i}.png")
        return root

    @staticmethod
    def rig(house, angles=(0, 30, 60, 90), side=256, elevation=28):
        """Cameras around a house, by the photos' names."""
        cells = np.vstack([house.cells, house.cells.mean(0).round() + (0, 0, 2)])
        return {f"{angle:03}.jpg": framing(cells, *np.radians([angle, elevation]), side) for angle in angles}

    def house_photos(self, folder, house, seed=0, calibrated=True, side=256, **rig):
        folder.mkdir(parents=True)
        cameras = self.rig(house, side=side, **rig)
        for name, camera in cameras.items():
            picture = render_house(house, camera, side, np.random.default_rng(seed), busy=False).picture
            Image.fromarray(picture).save(folder / name, quality=95)
        views = {n: {"K": c.K.tolist(), "R": c.R.tolist(), "t": (c.t * 0.05).tolist()} for n, c in cameras.items()}
        if calibrated:
            (folder / "cameras.json").write_text(json.dumps({"cube_size": 0.05, "views": views}))
        return folder

    def cvat(
        self, root, arrangements, angles=(0, 30), size=(48, 32), classes=("roof", "background", "walls", "foundation")
    ):
        """A "Segmentation mask" export with this many arrangements in each subset."""
        colours = np.array([(9, 9, 9), (200, 0, 0), (0, 200, 0), (0, 0, 200)], np.uint8)
        for folder in ("JPEGImages", "SegmentationClass", "SegmentationObject", "ImageSets/Segmentation"):
            (root / folder).mkdir(parents=True)
        lines = [f"{name}:{','.join(map(str, colours[CLASSES.index(name)]))}::" for name in classes]
        (root / "labelmap.txt").write_text("\n".join(lines))
        for subset, count in arrangements.items():
            names = []
            for number, angle in itertools.product(range(count), angles):
                rng, house = np.random.default_rng([*subset.encode(), number]), self.house("343", "202", "111")
                render = render_house(house, *self.rig(house, [angle], size[0]).values(), size[0], rng)
                names.append(f"{subset}{number}_{angle:03}")
                numbered = np.dstack([render.cubes.astype(np.uint8)] * 3)
                pictures = {"JPEGImages": render.picture, "SegmentationClass": colours[render.classes]}
                for folder, pixels in (pictures | {"SegmentationObject": numbered}).items():
                    Image.fromarray(pixels[: size[1]]).save(root / folder / f"{names[-1]}.png")
            (root / f"ImageSets/Segmentation/{subset}.txt").write_text("\n".join(names))
        return root

    @staticmethod
    def house(*rows):
        """From rows of column heights, the back row first."""
        heights = [(i, j, int(height)) for j, row in enumerate(rows[::-1]) for i, height in enumerate(row)]
        return House({(i, j, k): PARTS[(k > 0) + (k > 2)] for i, j, height in heights for k in range(height)})

    @staticmethod
    def placeholder(size=(200, 200)):
        picture = Image.new("RGB", size, (228, 227, 223))
        ImageDraw.Draw(picture).text((size[0] / 2, size[1] / 2), "Sorry, no imagery here.", "black", anchor="mm")
        return picture

    @staticmethod
    def voc(path, boxes, size=(192, 96)):
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
            "</bndbox></object>"
            for name, (x0, y0, x1, y1) in boxes
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        path.write_text(f"<annotation><path>C:\\other.jpg</path>{stated}{objects}</annotation>", encoding="utf-8")

    def labelimg(self, root, names, boxes=None, seed=0):
        boxes = boxes or [("2x3", (16, 16, 80, 80)), ("cell", (16, 16, 37, 32)), ("window", (112, 16, 176, 80))]
        for i, name in enumerate(names):
            self.voc(root / f"{name}.xml", boxes)
            self.picture(seed + i).save(root / f"{name}.png")
        return root

    def own_source(self, checkout, monkeypatch):
        """The manual's example of a data source and a backbone, with pictures for it, in the working folder."""
        page = (checkout / "docs" / "architecture.md").read_text(encoding="utf-8")
        Path("my_source.py").write_text("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
        Path("my_source.yaml").write_text(re.search(r"`(data: .*?)`", page)[1])
        monkeypatch.syspath_prepend(Path.cwd())
        monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
        Path("cut/2x3").mkdir(parents=True)
        for i in range(3):
            self.picture(i).save(f"cut/2x3/{i}.png")

    def cmp(self, root, numbers=(1, 4, 5, 13)):
        """Each façade has 80 windows, so that some of them meet the packaged labels."""
        (root / "base").mkdir(parents=True)
        points = "<x>\r0.125\r</x><x>\r0.875\r</x><y>0.0625</y><y>0.4375</y>"
        window = f"<object>\r<points>{points}</points><labelname>\rwindow\r</labelname></object>"
        for number in numbers:
            self.picture(number).save(root / "base" / f"cmp_b{number:04d}.jpg")
            (root / "base" / f"cmp_b{number:04d}.xml").write_text(window.replace("window", "facade") + window * 80)
        return root

    def lsaa(self, root, patches=True):
        """Six windows: two on each of three façades, of which the first two show one building."""
        notes, folder = root / "annotations" / "window", root / "data" / ("Windows" if patches else "Facades")
        notes.mkdir(parents=True)
        folder.mkdir(parents=True)
        rows, boxes = [["name", "panoID", "building", "facade_name"], ["gone.jpg", "-x", "9", "gone.jpg"]], {}
        for i, building in enumerate(("7", "7", "8")):
            facade = self.picture(100 + i)
            for j in (0, 1):
                name = f"-a_b{i}_{j}.jpg"
                rows.append([name, "-a_b", building, f"facade{i}.jpg"])
                boxes[name] = {"facade_name": f"facade{i}.jpg", "box": [16.5 + 96 * j, 16, 64, 64]}
                if patches:
                    facade.crop((96 * j, 0, 96 * j + 96, 96)).save(folder / name)
            if not patches:
                facade.save(folder / f"facade{i}.jpg")
        with (notes / "window_filtered.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        (notes / "window_detection.json").write_text(json.dumps(boxes))
        return root


@pytest.fixture(scope="session")
def samples():
    return Samples()


@pytest.fixture
def fuzz():
    """Damages a text file again and again. `read` must take each version, or refuse it with a message."""
    odd = ["-1", "0", "7", "0.5", "1e30", "1e999", "nan", "NaN", "99999999999", "null", "[]", "{}", '""', "", "é", "\0"]

    def run(path, read):
        rng, original = Random(path.name), path.read_text(encoding="utf-8")
        tokens = re.findall(r"-?[\d.]+|\w+|\s+|.", original)
        words = [place for place, token in enumerate(tokens) if token[-1].isalnum()]
        lines, refusals = original.splitlines(True), 0
        read(path)
        for _ in range(int(os.environ.get("MUNTIN_FUZZ", 40))):
            parts, kind = [*(tokens if len(lines) < 5 or rng.random() < 0.8 else lines)], rng.random()
            start = rng.choice(words) if len(parts) == len(tokens) else rng.randrange(len(lines))
            some = slice(start, start + rng.choice((1, 1, 2, 3, 12)))
            if kind < 0.75:
                parts[start] = rng.choice(odd if kind < 0.6 else parts)
            else:
                parts[some] = parts[some] * rng.choice((0, 2))
            path.write_text("".join(parts[: start if kind > 0.97 else None]), encoding="utf-8")
            try:
                read(path)
            except MuntinError:
                refusals += 1
        assert refusals

    return run
