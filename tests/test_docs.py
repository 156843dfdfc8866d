import re
from pathlib import Path

import pytest

from muntin.assembly.rig import Rig
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window
from muntin.inventory.config import read_config
from muntin.training.sweep_file import SweepFile


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_grammar_examples(checkout):
    page = checkout / "docs" / "formats.md"
    assert Window.model_validate_json(block(page, "json")).structure() == Structure(2, 2, 0.3, 1, False)
    exec(block(page, "python"), {})
    assert Path("window.png").is_file()


def test_the_example_source_trains_the_example_backbone(checkout, samples, muntin, tiny, monkeypatch, capsys):
    samples.own_source(checkout, monkeypatch)
    muntin("fit", "-c", "sgan.yaml", "-c", "my_source.yaml", "--data.root=cut", *tiny, "--model.backbone=thin_resnet")
    assert "1 labelled windows from 1 Folders photograph" in capsys.readouterr().out


def test_the_example_sweep_is_read(checkout):
    Path("mine.yaml").write_text(block(checkout / "docs" / "training.md", "yaml"))
    assert SweepFile("mine.yaml").suggest([]) == {"model.init_args.backbone": "resnet18.tv_in1k"}


def test_the_cube_examples(checkout):
    exec(block(checkout / "docs" / "segmentation.md", "python"), {})
    assert Path("house.png").is_file() and "f " in Path("house.obj").read_text()
    assert Rig.model_validate_json(block(checkout / "docs" / "plans.md", "json")).views["000.jpg"].size == (256, 256)


@pytest.mark.parametrize("page", ["inventory.md", "services.md"])
def test_the_example_configs_are_read(checkout, page):
    Path("city.yaml").write_text(block(checkout / "docs" / page, "yaml"))
    assert read_config(Path("city.yaml")).records
