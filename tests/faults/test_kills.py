"""A command that is killed halfway, and run again, ends as an unbroken one does."""

import time
from pathlib import Path

import pytest
import torch
import yaml

from muntin.files.checkpoints import read_checkpoint

pytestmark = pytest.mark.slow


@pytest.fixture
def kill_and_repeat(spawn, muntin):
    def run(sign, *command):
        process = spawn(*command, "--out=out")
        while not any(Path().glob(sign)):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
        process.kill()
        assert process.wait() == -9
        muntin(*command, "--out=out")

    return run


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_fit_while_it_saves(kill_and_repeat, tiny, trained):
    kill_and_repeat("out/.last.*.part.ckpt", "fit", "-c", "sgan.yaml", *tiny)
    ours, unbroken = (read_checkpoint(folder / "last.ckpt")["state_dict"] for folder in (Path("out"), trained))
    assert all(torch.equal(ours[name], unbroken[name]) for name in ours) and not list(Path("out").glob(".*.part*"))


def test_fit_while_it_fills_the_cache(kill_and_repeat, tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("MUNTIN_CACHE", str(tmp_path / "cache"))
    kill_and_repeat(
        "cache/windows/rendered-train-*/.*.part", "fit", "-c", "sgan.yaml", *tiny, "--data.rendered_count=150"
    )
    assert Path("out/best.ckpt").is_file() and not list(Path("cache").rglob(".*.part"))


@pytest.mark.thorough
def test_a_sweep_whose_trial_outlives_it(kill_and_repeat, tiny, rows):
    command = ["fit", "--config", "sgan.yaml", *tiny, "--trainer.max_epochs=6", "${args}"]
    search = {
        "method": "grid",
        "metric": {"name": "val/loss"},
        "parameters": {"model.init_args.lr": {"values": [0.001]}},
    }
    Path("sweep.yaml").write_text(yaml.safe_dump(search | {"command": command}))
    kill_and_repeat("out/trial-001/config.yaml", "sweep", "sweep.yaml")
    assert [row["status"] for row in rows("out/results.csv")] == ["finished"]


def test_facade(kill_and_repeat, muntin, checkout):
    (picture,) = checkout.glob("tests/stored/1/facade/wall_textures/*.jpg")
    Path("in").mkdir()
    for name in "abcd":
        Path(f"in/{name}.jpg").write_bytes(picture.read_bytes())
    kill_and_repeat("out/b.glb", "facade", "in")
    muntin("facade", "in", "--out=whole")
    assert contents("out") == contents("whole")


@pytest.mark.thorough
def test_plan(kill_and_repeat, muntin, samples):
    for name in "ab":
        samples.house_photos(Path("in", name), samples.house("21"), angles=(0, 60))
    kill_and_repeat("out/a/*.html", "plan", "in")
    muntin("plan", "in", "--out=whole")
    assert contents("out") == contents("whole")


@pytest.mark.thorough
def test_predict(kill_and_repeat, muntin, samples):
    samples.streets(Path("in"), (3, 3))
    kill_and_repeat("out/masks/*/[0-9].png", "predict", "--ckpt_path=cubes", "--input=in")
    muntin("predict", "--ckpt_path=cubes", "--input=in", "--out=whole")
    assert contents("out") == contents("whole")


@pytest.mark.thorough
def test_label(kill_and_repeat, samples, rows):
    samples.streets(Path("in"), (3, 3), seed=41)
    for i in range(30):
        samples.street([42, i], i % 2).save(f"in/{i}.png")
    kill_and_repeat("out/*.csv", "label", "in", "--backbone=test_vit", "--side=64", "--pretrained=false")
    sources = [row["source"] for row in rows("out/labels.csv")]
    assert (sources.count("person"), sources.count("model")) == (6, 30) and Path("out/review.html").is_file()
