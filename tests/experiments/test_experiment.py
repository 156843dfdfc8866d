import json
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from muntin.datamodules.splits import TEST, TRAIN, VAL, few_labels
from muntin.experiments.experiment import EXPERIMENTS
from muntin.experiments.unseen import clusters
from muntin.files.checkpoints import read_checkpoint

SMALL = [
    *("--model.backbone=resnet10t", "--model.stages=2", "--model.pretrained=false"),
    *("--model.generator_width=16", "--model.fakes=2", "--data.rendered_count=21", "--data.batch_size=4"),
    *("--data.unlabelled_batch_size=2", "--data.epoch_steps=[2,2]", "--trainer.precision=32-true"),
]


@pytest.fixture(scope="module")
def cmp(samples, tmp_path_factory):
    return samples.cmp(tmp_path_factory.mktemp("cmp"), (1, 4, 5, 10, 13))


@pytest.fixture
def experiment(muntin, cmp, rows):
    def run(name, *args, options=SMALL):
        muntin("experiment", name, f"--data={cmp}", "--length=0.0007", "--out=x", *args, "--", *options)
        assert Image.open(f"x/{name}.png").width > 500
        return {row["row"]: row for row in rows(f"x/{name}.csv")}

    return run


def test_the_table_has_the_mean_and_range_of_seeds_beside_the_paper(experiment):
    (row,) = experiment("backbones", "--rows=resnet34-gan", "--seeds=0,1").values()
    found = [json.loads(path.read_text())["mae"] for path in Path("x/runs").glob("*/test/metrics.json")]
    assert len(set(found)) == 2 and (row["seeds"], row["steps"], row["length"]) == ("0 1", "2", "0.0007")
    expected = [np.mean(found), min(found), max(found), 24.9]
    assert [float(row[f"mae{part}"]) for part in ("", "_low", "_high", "_paper")] == pytest.approx(expected, 1e-4)
    assert "CMP photograph" in row["trained_on"] and "CMP photograph" in row["scored_on"]


def test_experiments_share_their_runs(experiment, samples, tmp_path):
    first = experiment("backbones", "--rows=resnet34-*")
    written = {path: path.stat().st_mtime_ns for path in Path("x/runs").glob("*/best.ckpt")}
    other = samples.labelimg(tmp_path / "street", ["a"], seed=90)
    grouping, styles = experiment("grouping"), experiment("styles", f"--other_data={other}")
    assert written == {path: path.stat().st_mtime_ns for path in Path("x/runs").glob("*/best.ckpt")}
    assert grouping["gan-alone"]["top1"] == first["resnet34-gan"]["top1"] and len(grouping) == 6
    counts = {name: int(row["count"]) for name, row in styles.items()}
    assert counts["familiar-gan"] + counts["unlike-gan"] == int(first["resnet34-gan"]["count"])
    assert counts["other-gan"] == 1 and styles["rendered-gan"]["scored_on"] == "21 rendered windows"


def test_stage_two_counts_all_three_runs(experiment):
    table = experiment("ablations", "--rows=stage2-supervised")
    assert table["stage2-supervised"]["steps"] == "6" and float(table["stage2-supervised"]["mae"]) > 0


def test_few_labels(experiment, cmp):
    assert list(experiment("labels", "--rows=default-10,default-all")) == ["default-10", "default-all"]
    race = experiment("few_labels", "--rows=default,gan", options=SMALL)
    assert race["gan"]["trained_on"].split(";")[0] == race["default"]["trained_on"].split(";")[0]
    assert int(race["gan"]["steps"]) > 2  # It has the default's time, and not its steps.


def test_a_student_counts_its_teachers_pictures_as_seen(muntin, refused, tiny, cmp):
    muntin("fit", "-c", "sgan.yaml", "-c", "cmp.yaml", f"--data.root={cmp}", *tiny, "--out=teacher")
    for name, options in {"alone": [], "taught": ["--model.teacher=teacher/best.ckpt"]}.items():
        muntin("fit", "-c", "sgan.yaml", *tiny, *options, f"--out={name}")
    teacher, alone, taught = (read_checkpoint(f"{name}/last.ckpt") for name in ("teacher", "alone", "taught"))
    assert (
        np.isin(teacher["muntin"]["seen"], taught["muntin"]["seen"]).all() and "CMP" in taught["muntin"]["trained_on"]
    )
    assert taught["state_dict"].keys() == alone["state_dict"].keys()
    assert "needs unlabelled" in refused("fit", "-c", "sgan.yaml", *tiny[1:], "--model.teacher=teacher/best.ckpt")


def test_soft_story_scores_each_picture_once_and_keeps_no_weights(muntin, rows, samples, tmp_path):
    small = ["--model.backbone=test_resnet", "--model.pretrained=false", "--model.side=32"]
    root = samples.streets(tmp_path / "streets", (10, 10))
    muntin("experiment", "soft_story", f"--data={root}", "--rows=resnet50", "--length=0.01", "--out=x", "--", *small)
    (row,) = rows("x/soft_story.csv")
    assert (row["count"], row["accuracy_paper"]) == ("20", "0.8594") and not list(Path("x").rglob("*.ckpt"))


def test_cubes_on_both_label_sets(muntin, rows, samples, tmp_path):
    parts, each = (samples.cvat(tmp_path / name, {"train": 1, "val": 1, "test": 1}) for name in "ab")
    options = [f"--data={parts}", f"--other_data={each}", "--rows=unet-*", "--length=0.0002", "--out=x"]
    muntin("experiment", "cubes", *options, "--", "--data.side=32", "--data.batch_size=2")
    assert [(row["row"], row["steps"]) for row in rows("x/cubes.csv")] == [("unet-parts", "3"), ("unet-each", "1")]


def test_a_row_that_cannot_run_leaves_the_others(refused, rows, cmp):
    options = [option for option in SMALL if "pretrained" not in option]
    command = ["experiment", "ablations", f"--data={cmp}", "--length=0.0007", "--rows=*supervised", "--out=x", "--"]
    assert "could not be fetched" in refused(*command, *options)
    assert [row["row"] for row in rows("x/ablations.csv")] == ["random-supervised"]
    assert "other data or options" in refused(*command, *SMALL)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["backbones", "--rows=vgg"], "has vgg19-gan, "),
        (["backbones", "--length=2700"], "a share"),
        (["backbones", "--seeds=0.5"], "whole numbers"),
        (["backbones", "--data=nowhere"], "nowhere: no such"),
        (["soft_story"], "pass --data"),
        (["windows"], "backbones"),
    ],
)
def test_bad_options_leave_nothing(refused, args, cause):
    assert cause in refused("experiment", *args) and not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.thorough
def test_a_stopped_experiment_goes_on(spawn, muntin, rows, cmp):
    command = ["experiment", "backbones", f"--data={cmp}", "--rows=resnet34-gan", "--out=x", "--", *SMALL]
    process = spawn(*command)
    while not Path("x/runs/resnet34-gan-1-seed0/last.ckpt").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 143 and not Path("x/backbones.csv").exists()
    muntin(*command)
    assert rows("x/backbones.csv")[0]["steps"] == "36"


def test_each_experiment_is_in_the_manual(checkout):
    page = (checkout / "docs" / "experiments.md").read_text(encoding="utf-8")
    assert [name for name in EXPERIMENTS if f"muntin experiment {name}" not in page] == []


def test_a_cluster_is_one_facade_and_size_and_if_marked_one_label():
    table = np.zeros(5, [("facade", "i8"), ("place", "f4", 4), ("labels", "f4", 1)])
    table["facade"], table["labels"][:, 0] = [1, 1, 1, 1, 2], [4, 4, 3, 4, 4]
    table["place"][:, 2:] = [(30, 50), (31, 52), (30, 50), (60, 50), (30, 50)]
    assert sorted(map(list, clusters(table, False))) == [[0, 1, 2], [3], [4]]
    assert sorted(map(list, clusters(table, True))) == [[0, 1], [2], [3], [4]]


@given(st.integers(0, 999), st.integers(2, 30))
def test_few_labels_never_exceed_their_count_or_touch_the_test_side(seed, count):
    rng = np.random.default_rng(seed)
    types, sides = rng.choice([np.nan, 0, 4, 8], 300, p=[0.5, 0.02, 0.4, 0.08]), rng.integers(0, 3, 300)
    kept, more = few_labels(types, sides, count, seed), few_labels(types, sides, count + 7, seed)
    assert not (kept & ((sides == TEST) | np.isnan(types))).any() and (more >= kept).all()
    for kind in (0, 4, 8):
        available = ((types == kind) & (sides == TRAIN)).sum()
        assert min(count, available) <= (kept & (types == kind)).sum() <= count
    assert (kept & (sides == VAL)).any()
