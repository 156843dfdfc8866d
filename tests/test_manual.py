"""Runs the `muntin` commands that each page shows, in their order, on small made-up inputs."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from muntin.cli import main
from muntin.inventory.commands import example

CHECKOUT = Path(__file__).parents[1]
README = CHECKOUT / "README.md"


def commands_of(page):
    """A page that only repeats the README has none."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    lines = re.split(r"\n|&&", "".join(blocks).replace("\\\n", "").replace("python cli.py", "muntin"))
    found = [words[1:] for line in lines if (words := shlex.split(line, comments=True))[:1] == ["muntin"]]
    return [] if page.stem != "README" and all(words in commands_of(README) for words in found) else found


# The commands of the results and the model cards are long runs on real data.
MEASURED = ("results", "models")
PAGES = [page for page in (README, *sorted(CHECKOUT.glob("docs/*.md")))]


ROWS = {"backbones": "resnet34-gan", "ablations": "stage1", "labels": "gan-all", "grouping": "gan-alone"}
ROWS |= {"styles": "unlike-gan", "few_labels": "default", "recipe": "default", "soft_story": "resnet50"}
ROWS |= {"cubes": "unet-parts"}
"""One row of each experiment. The tests of experiments run the others."""


class Trial:
    """A sweep's trial in this process, which saves starting another."""

    def __init__(self, command, **_):
        self.returncode = main([str(word) for word in command[2:]])

    def poll(self):
        return self.returncode


class Reader:
    """A user, with whatever file a command names, who keeps every run short."""

    def __init__(self, page, request):
        self.page, self.fixture, self.samples = page.stem, request.getfixturevalue, request.getfixturevalue("samples")
        self.street = runpy.run_path(str(CHECKOUT / "tests/facade/conftest.py"))["Street"]()

    def has(self, word):
        """Make the input that a word of a command names, if it names one."""
        samples, path = self.samples, Path(*Path(word).parts[:1])
        house = samples.house("343", "202", "111")
        classes = self.page in ("README", "classifiers", "labelling", "studio")
        makers = {
            "photo.jpg": lambda: self.street.photo(path),
            "photos": lambda: samples.streets(path, (12, 12)) if classes else self.street.photo(path / "wall.jpg"),
            "more_photos": lambda: self.street.photo(path / "wall.jpg"),
            "city.gml": lambda: self.street.citygml(Path()).rename(path),
            "city": self._city,
            "city.yaml": lambda: shutil.copytree(example("town").parent, ".", dirs_exist_ok=True),
            "buildings.csv": self._buildings,
            "export.zip": lambda: shutil.make_archive("export", "zip", self.data("cvat.yaml")),
            "RUN": lambda: shutil.copytree(self.fixture("classifier" if classes else "trained"), path),
            "my_source.yaml": lambda: samples.own_source(CHECKOUT, self.fixture("monkeypatch")),
            "OTHER": lambda: samples.labelimg(path, ["a", "b"], seed=50),
            "LSAA_DIR": lambda: samples.lsaa(path),
            **dict.fromkeys(("patches", "FILE_OR_DIR"), lambda: samples.labelimg(path, ["a"])),
            **dict.fromkeys(("house", "house_photos"), lambda: samples.house_photos(path, house)),
            "so_far": lambda: samples.house_photos(path, samples.house("111", "101", "111")),
        }
        if path.name in makers and not path.exists():
            makers[path.name]()

    def _city(self):
        self.samples.streets(Path("city"), (2, 2), seed=1)
        Path("city/pictures.csv").write_text("file,building\nsoft_story/0.png,a\nsoft_story/1.png,a\n")

    def _buildings(self):
        rows = (
            f"{37 + i % 9 / 999},{i / 999 - 122},{1900 + i if i % 5 else ''},{1 + i % 3},RES{i % 2 + 1}"
            for i in range(80)
        )
        Path("buildings.csv").write_text("\n".join(["lat,lon,year,stories,occupancy", *rows]))

    def data(self, config):
        root = Path("data", config).with_suffix("").absolute()
        makers = {
            "cmp.yaml": lambda: self.samples.cmp(root, (1, 4, 5, 10, 13, 23, 33, 43, 53)),
            "labelimg.yaml": lambda: self.samples.labelimg(root, list("abcd")),
            "cvat.yaml": lambda: self.samples.cvat(root, {"train": 2, "val": 1, "test": 1}),
            "soft_story.yaml": lambda: self.samples.streets(root, (12, 12)),
        }
        return root if root.exists() else makers[config]()

    def shorter(self, words):
        """Options for a `fit`. Shipped weights, and a backbone that the command names, stay."""
        text = " ".join(words)
        tasks = {
            "soft_story": "tiny_classifier",
            "unet|cubes": "tiny_segmenter",
            "detector": "tiny_detector",
            "": "tiny",
        }
        task = next(name for pattern, name in tasks.items() if re.search(pattern, text))
        kept = ["--data.root", "--data.unlabelled+"] if task != "tiny_classifier" or "--data" in text else []
        kept += ["--model.backbone", "--model.stages"] * bool(re.search("init_from (reader|detector)|l.backbone", text))
        kept += ["--model.pretrained", "--data.side"] * ("--model.cubes" in text)
        options = [option for option in self.fixture(task) if option.partition("=")[0] not in kept]
        options = [option for option in options if "epoch_steps" not in option or words[0] != "experiment"]
        options += ["--data.labels_per_type=2"] * (words[0] == "experiment" and task == "tiny")
        return [*options, "--trainer.max_epochs=1", *(["--trainer.devices=1"] if "--trainer.devices" in words else [])]

    def types(self, words):
        """The command as it is run."""
        name, text = words[0], " ".join(words)
        for word in words[1:]:
            self.has(word.rpartition(":")[2])
        source = next((config for config in ("cmp.yaml", "labelimg.yaml", "cvat.yaml") if config in words), None)
        source = source or (
            "soft_story.yaml" if "soft_story" in text else "cvat.yaml" if "cubes" in words else "cmp.yaml"
        )
        if name == "experiment" and "--data" not in words:
            words = [*words[:2], "--data", "DIR", *words[2:]]
        if "cmp.yaml" in words and "--data.root" not in words:
            words = [*words, "--data.root", "DIR"]
        words = [
            str(self.data(source)) if word == "DIR" and before in ("--data.root", "--data") else word
            for before, word in zip(["", *words], words, strict=False)
        ]
        words = [f"{word}:{self.data('cmp.yaml')}" if word.endswith("+=cmp") else word for word in words]
        if name in ("sweep", "experiment"):
            at = words.index("--") if "--" in words else len(words)
            few = ["--count=1"] if name == "sweep" else ["--length=0.0001", "--seeds=0", f"--rows={ROWS[words[1]]}"]
            return [*words[:at], *few, "--", *words[at + 1 :], *self.shorter(words)]
        if name in ("fit", "fetch") and "--ckpt_path" not in words:
            return [*words, *self.shorter(words)]
        more = {"label": "--backbone=test_vit --side=64 --pretrained=false", "studio": "--port=0"}
        return [*words, *more.get(name, "").split()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_of(page) and page.stem not in MEASURED], ids=lambda page: page.stem
)
def test_the_commands_run(page, request, muntin, monkeypatch):
    reader, served = Reader(page, request), []
    monkeypatch.setattr("muntin.studio.server.serve", lambda *given: served.append(given))
    monkeypatch.setattr("muntin.training.sweep.subprocess", SimpleNamespace(Popen=Trial))
    for words in commands_of(page):
        if "out/labels" in words:  # The studio saves these once a person has corrected a window.
            reader.samples.labelimg(Path("out/labels"), list("abcd"))
        muntin(*reader.types(words))
        if "--out" in words and words[0] != "studio" and "--dry_run" not in words:
            out = Path(words[words.index("--out") + 1])
            assert out.is_file() or any(out.iterdir())
    assert len(served) == sum(words[0] == "studio" for words in commands_of(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_scripts_exist(page):
    text = page.read_text(encoding="utf-8")
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", text)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    assert all((CHECKOUT / script).is_file() for script in re.findall(r"benchmarks/\w+\.py", text))
