"""What every packaged recipe does. Its runs on several processes are in test_processes.py."""

import csv
import json
import os
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from lightning import Callback
from PIL import Image

from muntin import configs
from muntin.files.checkpoints import read_checkpoint
from muntin.files.pictures import whole
from muntin.files.voc import read_voc

CONFIGS = {path.name: yaml.safe_load(path.read_text()) for path in Path(configs.__file__).parent.glob("*.yaml")}
RECIPES = {name: config["model"]["class_path"].split(".")[-1] for name, config in CONFIGS.items() if "model" in config}


def check_windows(metrics, report, answers):
    row = predicted_row(answers)
    assert 0 <= metrics["top1"] <= metrics["top2"] <= metrics["top3"] <= 1 and metrics["mae"] > 0
    assert metrics["trained_on"].startswith("21 rendered windows") and metrics["scored_on"] == "21 rendered windows"
    assert report.count("data:image/jpeg") == 3 * 21
    assert float(row["xmax"]) == pytest.approx(answers["parameters"][0, 2] * 3, abs=0.02)


def check_classes(metrics, report, answers):
    row = predicted_row(answers)
    assert all(0 <= metrics[key] <= 1 for key in ("accuracy", "precision", "recall", "f1"))
    assert metrics["trained_on"].startswith("44 pictures") and (metrics["count"], metrics["left_out"]) == (8, 52)
    assert report.count("data:image/jpeg") >= 2 * 4
    assert row["usable"] == str(answers["usable"][0]).lower()


def check_masks(metrics, report, answers):
    assert 0 <= metrics["miou"] <= metrics["f1"] <= 1 and 0 <= metrics["iou/background"] <= 1
    assert metrics["trained_on"].startswith("6 rendered pictures") and metrics["count"] == 4
    assert report.count("data:image/jpeg") >= 2 * 4 and Path("whole/curves.png").is_file()
    mask = Image.open("predicted/masks/picture.png")
    assert (mask.mode, mask.size) == ("P", (192, 192))
    assert (np.asarray(mask)[1::3, 1::3] == answers["probabilities"][0].argmax(0)).mean() > 0.97


def check_boxes(metrics, report, answers):
    assert all(0 <= metrics[key] <= 1 for key in ("precision", "recall", "f1", "average_precision"))
    assert metrics["trained_on"] == "2 rendered façades" and metrics["count"] == 2
    assert report.count("data:image/jpeg") == 2 * 2
    assert answers["boxes"].shape == (*answers["scores"].shape, 4) and 0 <= answers["scores"].max() <= 1
    found = list(csv.DictReader(Path("predicted/predictions.csv").read_text().splitlines()))
    assert len(read_voc(Path("predicted/boxes/picture.xml")).boxes) == len(found)


def predicted_row(answers):
    (row,) = csv.DictReader(Path("predicted/predictions.csv").read_text().splitlines())
    assert row["file"] == "picture.png"
    assert float(row["confidence"]) == pytest.approx(answers["probabilities"].max(), abs=1e-3)
    return row


# For each task: the fixture that makes it small, and what its outputs must show.
TASKS = {
    "SGANTask": ("tiny", check_windows),
    "DetectionTask": ("tiny_detector", check_boxes),
    "ClassificationTask": ("tiny_classifier", check_classes),
    "SegmentationTask": ("tiny_segmenter", check_masks),
}


def same_weights(a, b):
    a, b = (read_checkpoint(path)["state_dict"] for path in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


@pytest.fixture
def interrupt(monkeypatch):
    """Sends this process SIGTERM during the given step."""

    def at(step):
        def send(self, trainer, *_):
            if trainer.global_step + 1 == step:
                os.kill(os.getpid(), signal.SIGTERM)

        monkeypatch.setattr(Callback, "on_train_batch_start", send)

    return at


VARIANTS = {
    *("reader.yaml", "supervised_paper.yaml", "detector_paper.yaml", "soft_story_paper.yaml"),
    *("cubes.yaml", "unet_paper.yaml", "linknet.yaml", "linknet_paper.yaml", "pspnet.yaml", "pspnet_paper.yaml"),
}
"""Only a thorough run tests these. A new recipe is tested in every run."""


@pytest.mark.parametrize(
    "recipe", [pytest.param(name, marks=[pytest.mark.thorough] * (name in VARIANTS)) for name in sorted(RECIPES)]
)
def test_contract(recipe, muntin, request, rows, samples, interrupt, tmp_path):
    small, check = TASKS[RECIPES[recipe]]
    fit = ["fit", "--config", recipe, *request.getfixturevalue(small), "--out"]
    muntin(*fit, "whole")
    assert {"config.yaml", "best.ckpt", "last.ckpt", "metrics.csv", "pictures"} <= set(os.listdir("whole"))  # noqa: PTH208

    # Stopped inside an epoch and at its end, a run still ends with the very same weights. Its log lacks only
    # the steps that it stopped in.
    for step in (2, 3, 5):
        interrupt(step)
        with pytest.raises(SystemExit, match="143"):
            muntin(*fit, "broken")
        assert read_checkpoint("broken/last.ckpt")["global_step"] == step
    interrupt(None)
    muntin(*fit, "broken")
    assert same_weights("whole/last.ckpt", "broken/last.ckpt") and same_weights("whole/best.ckpt", "broken/best.ckpt")
    assert rows("broken/metrics.csv") == [row for row in rows("whole/metrics.csv") if row["step"] in "1346"]

    alone = (tmp_path / "whole/best.ckpt").rename(tmp_path / "alone.ckpt")
    muntin("test", "--ckpt_path", alone, "--out", "tested")
    picture = samples.picture(0).resize((192, 192))
    picture.save("picture.png")
    muntin("predict", "--ckpt_path", alone, "--input", "picture.png", "--out", "predicted")
    muntin("export", "--ckpt_path", alone, "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    outputs = session.run(
        None,
        {"image": whole(picture, session.get_inputs()[0].shape[-1]).transpose(2, 0, 1)[None].astype(np.float32) / 255},
    )
    answers = {output.name: value for output, value in zip(session.get_outputs(), outputs, strict=True)}
    check(json.loads(Path("tested/metrics.json").read_text()), Path("tested/report.html").read_text(), answers)
